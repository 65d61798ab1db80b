#include "filter/score_cache.hpp"

#include <format>
#include <sstream>
#include <unordered_set>

#include "files/paths.hpp"

namespace snellen::cli {
namespace {

constexpr float kNoFaceScore = -1;

std::string format_cache_line(float score, Digest content, Digest settings) {
  return std::format("{:.9g} {:016x} {:016x}", score, content, settings);
}

}  // namespace

ScoreCache::ScoreCache(const std::string& directory, Digest settings)
    : journal_(join_paths(directory, kScoreCacheName), '\n'), settings_(settings) {
  if (directory.empty()) return;
  journal_.read([&](std::string_view line) {
    float score = 0;
    Key key;
    std::istringstream fields{std::string(line)};
    if (fields >> score >> std::hex >> key.first >> key.second) scores_[key] = score;
  });
}

std::optional<Score> ScoreCache::find(Digest content) const {
  const auto match = scores_.find({content, settings_});
  if (match == scores_.end()) return std::nullopt;
  return std::make_optional(match->second < 0 ? Score() : Score(match->second));
}

void ScoreCache::insert(Digest content, Score score) {
  if (!find(content)) journal_.append(format_cache_line(score.value_or(kNoFaceScore), content, settings_));
}

void ScoreCache::compact(const std::vector<FilterEntry>& entries, const Permissions& permissions) {
  std::unordered_set<Digest> current_contents;
  for (const FilterEntry& entry : entries) {
    if (!entry.digest) continue;
    current_contents.insert(*entry.digest);
    scores_[{*entry.digest, settings_}] = entry.score.value_or(kNoFaceScore);
  }
  std::string lines;
  for (const auto& [key, score] : scores_) {
    if (current_contents.contains(key.first)) lines += format_cache_line(score, key.first, key.second) + '\n';
  }
  journal_.replace(lines, permissions);
}

}  // namespace snellen::cli
