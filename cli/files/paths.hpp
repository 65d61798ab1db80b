// Queries on paths, which need not exist. Paths are strings: a std::filesystem::path allocates for each
// component, which is slow in deep trees.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace snellen::cli {

using FileStatus = struct stat;

/// Identifies an inode.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  auto operator<=>(const FileId&) const = default;
};

inline FileId get_file_id(const FileStatus& status) {
  return {status.st_dev, status.st_ino};
}

/// Follows symbolic links. On failure, errno gives the reason.
inline std::optional<FileStatus> stat_file(const std::string& path) {
  FileStatus status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

/// Describes a symbolic link itself. On failure, errno gives the reason.
inline std::optional<FileStatus> stat_link(const std::string& path) {
  FileStatus status{};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

inline std::optional<FileId> get_file_id(const std::string& path) {
  const std::optional<FileStatus> status = stat_file(path);
  return status ? std::optional(get_file_id(*status)) : std::nullopt;
}

inline bool is_same_file(const std::string& a, const std::string& b) {
  const std::optional<FileId> id = get_file_id(a);
  return id && id == get_file_id(b);
}

/// True for a dangling symbolic link too.
inline bool path_exists(const std::string& path) {
  return stat_link(path).has_value();
}

inline std::string join_paths(std::string_view directory, std::string_view name) {
  std::string path(directory);
  if (!path.empty() && !name.empty() && !path.ends_with('/')) path += '/';
  return path.append(name);
}

/// The text before the last slash: "a" for "a/b", "/" for "/a", and "" for "a" or "/".
inline std::string get_parent_path(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path == "/") return {};
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

inline std::string get_file_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

/// Absolute, with no symbolic link, "." or trailing slash.
inline std::string resolve_path(const std::string& path) {
  std::string resolved =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path.empty() ? "." : path));
  if (resolved.size() > 1 && resolved.ends_with('/')) resolved.pop_back();
  return resolved;
}

/// Whether `path` is `directory` or a descendant of it, after symbolic links are resolved.
inline bool is_within(const std::string& path, const std::string& directory) {
  const std::optional<FileId> directory_id = get_file_id(directory);
  if (!directory_id) return false;
  for (std::string ancestor = resolve_path(path); !ancestor.empty(); ancestor = get_parent_path(ancestor)) {
    if (get_file_id(ancestor) == directory_id) return true;
  }
  return false;
}

}  // namespace snellen::cli
