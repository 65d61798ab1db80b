// Decides which files of the output directory `filter` may change or remove.
#pragma once

#include <string>
#include <vector>

#include "filter/directory_tree.hpp"
#include "filter/entry.hpp"
#include "filter/manifest.hpp"

namespace snellen::cli {

/// Removes from the members of `manifest` all that is missing or now belongs to the user:
///
/// - a file whose contents were edited or replaced;
/// - a file that is itself a source, through a symbolic link or a mount. Its entry gets an error;
/// - the only copy of a file from another source directory.
///
/// `source_directory` is resolved; `tree` is that of `output_directory`.
void verify_ownership(const std::string& source_directory, std::vector<FilterEntry>& entries,
                      const std::string& output_directory, const DirectoryTree& tree, Manifest& manifest);

}  // namespace snellen::cli
