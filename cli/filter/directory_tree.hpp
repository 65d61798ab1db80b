#pragma once

#include <map>
#include <set>
#include <string>

#include "files/paths.hpp"

namespace snellen::cli {

/// A snapshot of everything below a directory, by relative path. Symbolic links are not followed.
struct DirectoryTree {
  struct File {
    FileId id;
    nlink_t link_count = 1;
    bool is_regular = true;
  };

  static DirectoryTree scan(const std::string& root);

  std::map<std::string, File> files;  ///< Every entry that is not a directory.
  std::set<std::string> directories;
  std::set<std::string> unreadable_directories;
};

}  // namespace snellen::cli
