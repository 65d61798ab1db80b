// Writes results to standard output, in the selected format.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "output/console.hpp"
#include "output/format.hpp"
#include "output/table.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

/// Prints a complete text table or CSV table, with its header row.
void print_table(Console& console, Format format, const Columns& columns, const std::vector<Row>& rows);

/// Streams the result of each file. A text table has the path last, where its length misaligns nothing.
class ResultWriter {
 public:
  /// Prints the header row. `columns` excludes the file and the error.
  ResultWriter(Console& console, Format format, Columns columns);

  /// Prints `rows` or, in JSON, the line that `format_json` returns.
  void write_result(const std::string& file, const std::vector<Row>& rows,
                    const std::function<std::string()>& format_json);

  /// Prints the error to standard error and, in JSON and CSV, to standard output.
  void write_error(const std::string& file, const Error& error);

  /// For run_batch().
  auto make_error_handler() {
    return [this](const auto& input, const Error& error) { write_error(input.path, error); };
  }

 private:
  std::string format_row(const Cell& file, Row cells, const Cell& error) const;

  Console& console_;
  Format format_;
  Columns columns_;
};

}  // namespace snellen::cli
