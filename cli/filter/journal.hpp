#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "files/file_descriptor.hpp"
#include "files/permissions.hpp"

namespace snellen::cli {

/// An append-only file of records, each followed by a terminator. A crash can lose only an incomplete last
/// record. The methods throw std::system_error on failure.
class Journal {
 public:
  Journal(std::string path, char terminator) : path_(std::move(path)), terminator_(terminator) {}

  const std::string& get_path() const { return path_; }

  /// Passes each complete record to `consume`. A missing file has none.
  void read(const std::function<void(std::string_view)>& consume);

  /// Call read() or replace() first. The file is private to its owner until the next replace().
  void append(std::string record);

  /// Atomically replaces the file with `contents`, which includes the terminators.
  void replace(std::string_view contents, const Permissions& permissions);

 private:
  std::string path_;
  char terminator_;
  std::size_t complete_size_ = 0;  ///< Without an incomplete last record.
  FileDescriptor file_;
};

}  // namespace snellen::cli
