// Output directories of version 0.1.0, which has no manifest. What it wrote is inferred, and a file is
// claimed only on evidence that the user has not edited or replaced it.
#pragma once

#include <string>
#include <vector>

#include "filter/directory_tree.hpp"
#include "filter/entry.hpp"
#include "filter/manifest.hpp"

namespace snellen::cli {

/// Whether the score cache in `output_directory` was created by version 0.1.0.
bool has_legacy_score_cache(const std::string& output_directory);

/// Fills the members of `manifest`. `source_directory` is resolved; `tree` is that of `output_directory`.
void infer_legacy_manifest(const std::string& source_directory, const std::vector<FilterEntry>& entries,
                           const std::string& output_directory, const DirectoryTree& tree,
                           Manifest& manifest);

}  // namespace snellen::cli
