#pragma once

#include <string>

#include "files/file_descriptor.hpp"
#include "files/permissions.hpp"
#include "filter/manifest.hpp"

namespace snellen::cli {

/// The output directory of `filter`, with its lock and its manifest.
class ManagedDirectory {
 public:
  /// Unless `read_only`, creates the directory and locks it until destruction. Throws UsageError if either
  /// directory is inside the other, and std::runtime_error if another process holds the lock.
  ManagedDirectory(const std::string& source_directory, std::string path, bool read_only);

  /// Throws UsageError if scores.csv exists and is not as `filter` wrote it.
  void check_score_table() const;

  const std::string& get_path() const { return path_; }
  Manifest& get_manifest() { return manifest_; }
  PermissionResolver& get_permission_resolver() { return resolver_; }

  /// Whether version 0.1.0 wrote it last, so that the manifest must be inferred.
  bool is_legacy() const;

 private:
  FileDescriptor create_and_lock(const std::string& source_directory, bool read_only);

  std::string path_;
  PermissionResolver resolver_;
  bool was_created_ = false;
  FileDescriptor lock_;
  Manifest manifest_;
};

}  // namespace snellen::cli
