#include "output/table.hpp"

#include <algorithm>
#include <cstdlib>
#include <format>
#include <string_view>

#include "output/text.hpp"

namespace snellen::cli {
namespace {

std::string format_table_cell(const Cell& cell, const Column& column) {
  if (const auto* number = std::get_if<double>(&cell))
    return std::format("{:.{}f}", *number, column.decimals);
  if (const auto* text = std::get_if<std::string>(&cell)) return escape_unprintable(*text);
  if (const auto* path = std::get_if<PathCell>(&cell)) return escape_unprintable(path->text);
  return "-";
}

/// `width` counts bytes, where std::format's would count columns.
std::string pad_to_width(const std::string& text, int width) {
  const std::string spaces(std::max(0, std::abs(width) - static_cast<int>(text.size())), ' ');
  return width < 0 ? text + spaces : spaces + text;
}

bool starts_with_formula_character(std::string_view text) {
  return !text.empty() && std::string_view("=+-@ \t\r\n").contains(text[0]);
}

/// `prefix` is inserted before text that a spreadsheet would evaluate as a formula.
std::string escape_csv_text(const std::string& text, const char* prefix) {
  std::string escaped = starts_with_formula_character(text) ? prefix + text : text;
  // Spreadsheets in many locales split at semicolons or tabs.
  if (escaped.find_first_of(",;\t\"\r\n") == std::string::npos) return escaped;
  std::string quoted = "\"";
  for (const char c : escaped) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

std::string format_csv_cell(const Cell& cell) {
  if (const auto* number = std::get_if<double>(&cell)) return std::format("{:.10g}", *number);
  if (const auto* text = std::get_if<std::string>(&cell)) return escape_csv_text(*text, "'");
  if (const auto* path = std::get_if<PathCell>(&cell)) return escape_csv_text(path->text, "./");
  return "";
}

Row make_header_row(const Columns& columns) {
  Row row;
  for (const Column& column : columns) row.emplace_back(column.name);
  return row;
}

std::string format_table_row(const Columns& columns, const Row& row) {
  std::string line;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (i > 0) line += "  ";
    line += pad_to_width(format_table_cell(row[i], columns[i]), columns[i].width);
  }
  return line + '\n';
}

std::string format_csv_row(const Row& row) {
  std::string line;
  for (std::size_t i = 0; i < row.size(); ++i) line += (i == 0 ? "" : ",") + format_csv_cell(row[i]);
  return line + '\n';
}

std::string format_file_csv_row(const Cell& file, Row cells, const Cell& error) {
  cells.insert(cells.begin(), file);
  cells.push_back(error);
  return format_csv_row(cells);
}

}  // namespace snellen::cli
