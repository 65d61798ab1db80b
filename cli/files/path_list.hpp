#pragma once

#include <string>
#include <vector>

namespace snellen::cli {

/// Returns the paths on one line of a list. A line that names an existing file is taken verbatim. Any other
/// may come from a spreadsheet or a file manager, and is parsed without its quotes, padding and semicolons
/// if that gives existing files.
std::vector<std::string> parse_path_line(std::string line);

}  // namespace snellen::cli
