#pragma once

#include <string>
#include <variant>

#include "filter/entry.hpp"
#include "options.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

/// Scores a file as a face crop or, with --detect, by its largest face. Thread-safe.
class FileScorer {
 public:
  explicit FileScorer(const Options& options);

  Result<Score> score_file(const std::string& path, Workspace& workspace) const;

  /// With --detect, returns the PNG of the aligned face that score_file() scores.
  Result<std::string> encode_crop(const std::string& path, Workspace& workspace) const;

  /// Changes with the models, and with every option that affects a score.
  Digest get_settings_digest() const { return settings_digest_; }

 private:
  using Models = std::variant<FaceScorer, FaceFinder>;

  const Options& options_;
  Models models_;
  Digest settings_digest_;
};

}  // namespace snellen::cli
