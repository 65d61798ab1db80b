#pragma once

#include <optional>
#include <string>

#include "filter/digest.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

/// Empty for a photo with no face.
using Score = std::optional<float>;

/// One file of the source directory, and one row of scores.csv.
struct FilterEntry {
  std::string source_path;       ///< Relative to the source directory.
  std::optional<Digest> digest;  ///< Of its contents. Empty if it could not be read or scored.
  Score score;
  Status status;
  bool selected = false;    ///< Whether it passes every rule.
  std::string output_path;  ///< Relative to the output directory. Empty unless that holds a file for it.
};

}  // namespace snellen::cli
