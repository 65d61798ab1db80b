#include "output/result_writer.hpp"

#include <utility>

#include "output/json.hpp"
#include "output/text.hpp"

namespace snellen::cli {
namespace {

// CSV preserves names byte for byte, which is safe except on a terminal.
std::string escape_for_terminal(const Console& console, std::string csv_row) {
  if (!console.is_stdout_terminal()) return csv_row;
  csv_row.pop_back();
  return escape_unprintable(csv_row) + '\n';
}

}  // namespace

void print_table(Console& console, Format format, const Columns& columns, const std::vector<Row>& rows) {
  const auto print_row = [&](const Row& row) {
    console.print(format == Format::csv ? escape_for_terminal(console, format_csv_row(row))
                                        : format_table_row(columns, row));
  };
  print_row(make_header_row(columns));
  for (const Row& row : rows) print_row(row);
}

ResultWriter::ResultWriter(Console& console, Format format, Columns columns)
    : console_(console), format_(format), columns_(std::move(columns)) {
  const Row header = make_header_row(columns_);
  columns_.push_back({"file"});
  if (format_ != Format::json) console_.print(format_row("file", header, "error"));
}

void ResultWriter::write_result(const std::string& file, const std::vector<Row>& rows,
                                const std::function<std::string()>& format_json) {
  if (format_ == Format::json) return console_.print(format_json());
  std::string lines;
  for (const Row& row : rows) lines += format_row(PathCell{file}, row, {});
  console_.print(lines);
}

void ResultWriter::write_error(const std::string& file, const Error& error) {
  console_.print_error(file + ": " + error.message);
  if (format_ == Format::json) console_.print(format_error_json(file, error));
  if (format_ == Format::csv) {
    console_.print(format_row(PathCell{file}, Row(columns_.size() - 1), error.message));
  }
}

std::string ResultWriter::format_row(const Cell& file, Row cells, const Cell& error) const {
  if (format_ == Format::csv) {
    return escape_for_terminal(console_, format_file_csv_row(file, std::move(cells), error));
  }
  cells.push_back(file);
  return format_table_row(columns_, cells);
}

}  // namespace snellen::cli
