#include "filter/score_table.hpp"

#include "output/text.hpp"

namespace snellen::cli {

Columns get_score_columns() {
  return {{"score", 5, 3}, {"kept", 4}};
}

Row make_score_row(Score score, bool kept) {
  return {score ? Cell(round_to_decimals(*score, kScoreDecimals)) : Cell(), kept ? "yes" : "no"};
}

std::string format_score_table(const std::vector<FilterEntry>& entries, bool has_crops) {
  Row header = make_header_row(get_score_columns());
  if (has_crops) header.emplace_back("crop");
  std::string table = format_file_csv_row("file", header, "error");
  for (const FilterEntry& entry : entries) {
    const bool kept = !entry.output_path.empty();
    Row row = entry.digest || kept ? make_score_row(entry.score, kept) : Row(2);
    if (has_crops) row.emplace_back(PathCell{entry.output_path});
    table += format_file_csv_row(PathCell{entry.source_path}, row, entry.status.error().message);
  }
  return table;
}

}  // namespace snellen::cli
