#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "files/input_stream.hpp"
#include "files/permissions.hpp"

namespace snellen::cli {

/// The output directory of --draw or --crop. It mirrors the layout of an input directory, and never
/// overwrites a file, since any file in it may be an input. Not thread-safe.
class ImageDirectory {
 public:
  /// Creates the directory now, so that an invalid path fails before any work. An empty `path` disables it.
  explicit ImageDirectory(std::string path);

  explicit operator bool() const { return !path_.empty(); }

  /// Writes an image derived from `input`, and returns its path. The name is the input's, with `suffix` in
  /// place of its extension. If that exists, -2, -3 and so on are inserted before the extension. `limit`
  /// further restricts who may read it.
  std::string save(const Input& input, std::string_view suffix, std::string_view bytes,
                   const Permissions& limit = {});

  /// Writes an image derived from all that were saved so far, and returns its path.
  std::string save_summary(const std::string& name, std::string_view bytes);

 private:
  void prepare_directory(const std::string& relative_path, const std::string& source_directory);
  std::string write_with_unique_name(const std::string& path, std::string_view bytes,
                                     const Permissions& permissions);

  std::string path_;
  std::optional<PermissionResolver> resolver_;
  Permissions summary_permissions_;
  std::set<std::string> created_directories_;
  std::string last_source_directory_;
  std::optional<std::string> last_relative_path_;
  /// For each name that collided, so that many inputs of one name do not each try every number.
  std::unordered_map<std::string, int> last_numbers_;
};

}  // namespace snellen::cli
