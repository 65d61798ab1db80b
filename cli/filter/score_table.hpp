// scores.csv, the table in the output directory of `filter`.
#pragma once

#include <string>
#include <vector>

#include "filter/entry.hpp"
#include "output/table.hpp"

namespace snellen::cli {

inline constexpr const char* kScoreTableName = "scores.csv";

Columns get_score_columns();
Row make_score_row(Score score, bool kept);

/// The `kept` column says whether the output directory holds a file for the entry. With `has_crops`, a
/// `crop` column gives that file's path.
std::string format_score_table(const std::vector<FilterEntry>& entries, bool has_crops);

}  // namespace snellen::cli
