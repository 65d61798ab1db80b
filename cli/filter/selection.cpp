#include "filter/selection.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "files/paths.hpp"
#include "output/text.hpp"

namespace snellen::cli {

void select_entries(std::vector<FilterEntry>& entries, const FilterOptions& rules) {
  std::vector<FilterEntry*> ranked;
  for (FilterEntry& entry : entries) {
    if (entry.score) ranked.push_back(&entry);
  }
  std::ranges::stable_sort(ranked, std::greater(), &FilterEntry::score);
  const auto drop_count =
      static_cast<std::size_t>(static_cast<double>(ranked.size()) * rules.drop_percent / 100);
  ranked.resize(ranked.size() - drop_count);

  std::unordered_map<std::string, int> count_by_directory;
  for (FilterEntry* entry : ranked) {
    // Rounded, so that a printed score, used as --min-score, keeps its own face.
    if (round_to_decimals(*entry->score, kScoreDecimals) < rules.min_score) break;
    entry->selected = !rules.best || ++count_by_directory[get_parent_path(entry->source_path)] <= *rules.best;
  }
}

}  // namespace snellen::cli
