#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "snellen/snellen.hpp"

namespace snellen::cli {

/// The names in one directory, in byte order. Sorting needs all of them in memory, so they are packed: a
/// name takes its length plus nine bytes.
class DirectoryListing {
 public:
  /// Called with each name but "." and "..". Only the names for which it returns true are listed.
  using Predicate = std::function<bool(const char* name)>;

  static Result<DirectoryListing> read(const std::string& directory, const Predicate& predicate);

  /// Returns null after the last name.
  const char* get_next() {
    return next_index_ < offsets_.size() ? &names_[offsets_[next_index_++]] : nullptr;
  }

 private:
  std::string names_;
  std::vector<std::size_t> offsets_;
  std::size_t next_index_ = 0;
};

}  // namespace snellen::cli
