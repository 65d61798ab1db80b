// Updates the output directory of `filter` to hold the selected files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "filter/entry.hpp"
#include "filter/managed_directory.hpp"
#include "filter/score_cache.hpp"
#include "output/console.hpp"

namespace snellen::cli {

struct SyncOptions {
  std::string source_directory;
  bool link = false;
  /// If set, the output holds the PNG that this returns for a source file, in place of a copy.
  std::function<Result<std::string>(const std::string& source_file)> encode_crop;
  Digest crop_settings = 0;  ///< Identifies the models and options of `encode_crop`.
};

/// Removes the owned files that are no longer selected, writes the selected ones and scores.csv, and reports
/// the files that it does not own. Sets `output_path` and `status` in `entries`, and appends an entry for
/// each retained file whose source is unreachable.
///
/// After an interrupt or a write error it still writes scores.csv to match the directory, and only then ends
/// the program or throws.
void sync_output(const SyncOptions& options, std::vector<FilterEntry>& entries, ManagedDirectory& directory,
                 ScoreCache& cache, Console& console);

}  // namespace snellen::cli
