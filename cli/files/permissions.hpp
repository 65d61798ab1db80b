// Nothing that the program writes is readable by more users than the inputs that it is derived from.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <unordered_map>

#include "files/paths.hpp"

namespace snellen::cli {

/// The access that users other than the owner have. The default is unrestricted, apart from the umask.
struct Permissions {
  mode_t bits = 0066;  ///< Read and write, for the group and for others.
  gid_t group = 0;     ///< Significant only if is_group_only().

  static Permissions for_owner_only() { return {0, 0}; }

  bool is_group_only() const { return (bits & 0044) == 0040; }
  mode_t get_file_mode() const { return 0600 | bits; }
  mode_t get_directory_mode() const { return 0700 | bits | (bits & 0044) >> 2; }

  /// Whether every user who may read under `other` may also read under these.
  bool includes_readers_of(const Permissions& other) const;

  /// Keeps only the access that both allow.
  Permissions& operator&=(const Permissions& other);
  friend Permissions operator&(Permissions a, const Permissions& b) { return a &= b; }
};

/// What the mode of `path` itself allows, whatever its ancestors do. Owner only if it cannot be queried.
Permissions read_permissions(const std::string& path);

/// Widens a file or directory, which was created for its owner only, to `permissions` less the umask. It
/// stays private if it cannot be given to their group, or if the file system has no modes.
void grant_permissions(int descriptor, const Permissions& permissions);

/// Removes from the mode of `path` any read access beyond `permissions`. Never widens it.
void restrict_permissions(const std::string& path, const Permissions& permissions);

/// Finds who can really read a path, given its ancestors: a 0644 photo in a 0700 directory is private.
/// Ancestors that the output shares are ignored, since they protect both alike. Not thread-safe.
class PermissionResolver {
 public:
  /// `output_directory` need not exist yet.
  explicit PermissionResolver(const std::string& output_directory);

  /// Who can read the contents of a file.
  Permissions get_for_file(const std::string& path);

  /// Who can read the names in a directory.
  Permissions get_for_directory(const std::string& path);

  /// Who can reach the entries of a directory, given their names.
  Permissions get_for_traversal(const std::string& directory);

 private:
  bool is_shared(const std::string& directory) const;

  std::set<FileId> shared_directories_;
  std::unordered_map<std::string, Permissions> traversal_cache_;
};

}  // namespace snellen::cli
