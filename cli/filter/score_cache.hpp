// Scores from earlier runs, so that a new threshold or an interrupted run does not repeat inference.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "filter/entry.hpp"
#include "filter/journal.hpp"

namespace snellen::cli {

inline constexpr const char* kScoreCacheName = ".snellen-scores";

/// A journal of lines "SCORE CONTENT_DIGEST SETTINGS_DIGEST", with a score of -1 for no face.
class ScoreCache {
 public:
  /// Loads the cache in `directory`, unless that is empty. `settings` identifies the models and options.
  ScoreCache(const std::string& directory, Digest settings);

  /// Searches only the scores of earlier runs, so any thread may call it.
  std::optional<Score> find(Digest content) const;

  void insert(Digest content, Score score);

  /// Rewrites the file without the scores of contents that are no longer in `entries`.
  void compact(const std::vector<FilterEntry>& entries, const Permissions& permissions);

 private:
  using Key = std::pair<Digest, Digest>;  ///< Content and settings.

  Journal journal_;
  Digest settings_;
  std::map<Key, float> scores_;
};

}  // namespace snellen::cli
