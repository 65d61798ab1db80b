#include "files/path_list.hpp"

#include <algorithm>
#include <sstream>
#include <string_view>

#include "files/paths.hpp"

namespace snellen::cli {
namespace {

std::string trim_and_unquote(std::string text) {
  text.erase(text.find_last_not_of(" \t\r,;") + 1);
  text.erase(0, text.find_first_not_of(" \t\r"));
  const bool quoted = text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  if (!quoted) return text;
  text = text.substr(1, text.size() - 2);
  for (std::size_t offset = 0; (offset = text.find("\"\"", offset)) != std::string::npos;)
    text.erase(offset++, 1);
  return text;
}

std::vector<std::string> split_fields(std::string line) {
  // Some spreadsheets end their lines with a carriage return alone.
  std::ranges::replace(line, '\r', ';');
  std::vector<std::string> fields;
  std::istringstream stream(line);
  for (std::string field; std::getline(stream, field, ';');) {
    if (!trim_and_unquote(field).empty()) fields.push_back(trim_and_unquote(field));
  }
  return fields;
}

}  // namespace

std::vector<std::string> parse_path_line(std::string line) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  if (line.ends_with('\r')) line.pop_back();
  if (line.find_first_not_of(" \t") == std::string::npos) return {};
  if (path_exists(line)) return {line};
  if (path_exists(trim_and_unquote(line))) return {trim_and_unquote(line)};
  std::vector<std::string> paths = split_fields(line);
  // One missing file among several is still reported by its own name.
  if (paths.empty() || std::ranges::any_of(paths, path_exists)) return paths;
  return {line};
}

}  // namespace snellen::cli
