// Formats rows of cells as an aligned text table or as CSV.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace snellen::cli {

struct Column {
  std::string name;
  int width = 0;     ///< In a text table. Negative aligns left, as in printf.
  int decimals = 0;  ///< Of a number, in a text table.
};

/// A file path. Unlike other text, it must still name the file when the CSV is parsed.
struct PathCell {
  std::string text;
};

using Cell = std::variant<std::monostate, double, std::string, PathCell>;
using Row = std::vector<Cell>;
using Columns = std::vector<Column>;

inline Cell make_cell(const std::optional<double>& value) {
  return value ? Cell(*value) : Cell();
}

Row make_header_row(const Columns& columns);

/// The widths are fixed, so that each row can be printed as soon as it is computed.
std::string format_table_row(const Columns& columns, const Row& row);

/// Escapes any text that a spreadsheet would evaluate as a formula.
std::string format_csv_cell(const Cell& cell);
std::string format_csv_row(const Row& row);

/// The CSV row of one file: its path, `cells`, and its error message.
std::string format_file_csv_row(const Cell& file, Row cells, const Cell& error);

}  // namespace snellen::cli
