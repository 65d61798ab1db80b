#include "files/permissions.hpp"

#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <filesystem>
#include <optional>
#include <system_error>

namespace snellen::cli {
namespace {

// The umask can be read only by setting it, so this runs before any thread starts.
const mode_t kProcessUmask = []() noexcept {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}();

bool has_access_control_list([[maybe_unused]] const std::string& path) {
#ifdef __linux__
  return getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
#else
  return false;
#endif
}

Permissions make_permissions(const std::string& path, mode_t bits, gid_t group) {
  if ((bits & 0044) == 0044) return {bits & 0066, group};
  // With an access control list, the group bits are a mask and do not say what the group may do.
  if ((bits & 0040) == 0 || has_access_control_list(path)) return Permissions::for_owner_only();
  return {bits & 0060, group};
}

/// Empty on failure.
std::string get_canonical_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored);
}

std::string replace_empty_with_dot(const std::string& directory) {
  return directory.empty() ? "." : directory;
}

}  // namespace

bool Permissions::includes_readers_of(const Permissions& other) const {
  return ((*this & other).bits & 0044) == (other.bits & 0044);
}

Permissions& Permissions::operator&=(const Permissions& other) {
  if (other.is_group_only()) {
    if (is_group_only() && group != other.group) bits = 0;
    group = other.group;
  }
  bits &= other.bits;
  return *this;
}

Permissions read_permissions(const std::string& path) {
  const std::optional<FileStatus> status = stat_file(path);
  return status ? make_permissions(path, status->st_mode, status->st_gid) : Permissions::for_owner_only();
}

void grant_permissions(int descriptor, const Permissions& permissions) {
  FileStatus status{};
  if (fstat(descriptor, &status) != 0) return;
  if (permissions.is_group_only() && fchown(descriptor, status.st_uid, permissions.group) != 0) return;
  const mode_t mode = S_ISDIR(status.st_mode) ? permissions.get_directory_mode() | (status.st_mode & S_ISGID)
                                              : permissions.get_file_mode();
  fchmod(descriptor, mode & ~kProcessUmask);
}

void restrict_permissions(const std::string& path, const Permissions& permissions) {
  const std::optional<FileStatus> status = stat_link(path);
  if (!status || S_ISLNK(status->st_mode) || (permissions.bits & 0004) != 0) return;
  const bool keeps_group = permissions.is_group_only() && permissions.group == status->st_gid;
  const mode_t removed_bits = keeps_group ? 0007 : 0077;
  if ((status->st_mode & removed_bits) != 0) chmod(path.c_str(), status->st_mode & 07777 & ~removed_bits);
}

PermissionResolver::PermissionResolver(const std::string& output_directory) {
  for (std::string path = resolve_path(output_directory); !path.empty(); path = get_parent_path(path)) {
    if (const std::optional<FileId> id = get_file_id(path)) shared_directories_.insert(*id);
  }
}

Permissions PermissionResolver::get_for_file(const std::string& path) {
  const std::optional<FileStatus> status = stat_link(path);
  const std::string target = status && S_ISLNK(status->st_mode) ? get_canonical_path(path) : path;
  return read_permissions(target) & get_for_traversal(get_parent_path(target));
}

Permissions PermissionResolver::get_for_directory(const std::string& path) {
  const std::string directory = replace_empty_with_dot(path);
  return is_shared(directory) ? Permissions{} : read_permissions(directory) & get_for_traversal(directory);
}

Permissions PermissionResolver::get_for_traversal(const std::string& directory) {
  if (const auto cached = traversal_cache_.find(directory); cached != traversal_cache_.end()) {
    return cached->second;
  }
  const std::string path = replace_empty_with_dot(directory);
  const std::optional<FileStatus> status = stat_link(path);
  if (!status) return Permissions::for_owner_only();

  Permissions permissions;
  const std::string name = get_file_name(path);
  if (!is_shared(path)) {
    if (S_ISLNK(status->st_mode) || name.empty() || name == "." || name == "..") {
      // The text before the last slash is not this directory's parent.
      const std::string canonical = get_canonical_path(path);
      permissions = canonical.empty() ? Permissions::for_owner_only() : get_for_traversal(canonical);
    } else {
      const mode_t search_as_read_bits = (status->st_mode & 0011) << 2;
      permissions = make_permissions(path, search_as_read_bits | 0022, status->st_gid) &
                    get_for_traversal(get_parent_path(path));
    }
  }
  // Bounds the memory in a tree of very many directories.
  constexpr std::size_t kMaxCacheSize = 4096;
  if (traversal_cache_.size() == kMaxCacheSize) traversal_cache_.clear();
  return traversal_cache_[directory] = permissions;
}

bool PermissionResolver::is_shared(const std::string& directory) const {
  const std::optional<FileId> id = get_file_id(directory);
  return id && shared_directories_.contains(*id);
}

}  // namespace snellen::cli
