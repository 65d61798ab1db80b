#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "files/file_descriptor.hpp"

namespace snellen::cli {

/// Buffered reads from a file or a pipe. A pending interrupt or a read error ends the stream.
class StreamReader {
 public:
  explicit StreamReader(FileDescriptor file) : file_(std::move(file)) {}

  /// Reads up to and including a newline, but at most `max_length` bytes. Empty at the end of the stream.
  std::string read_line(std::size_t max_length);

  /// Returns the number of bytes read, which is less than the size only at the end of the stream.
  std::size_t read_bytes(std::span<std::uint8_t> destination);

  /// The errno of a read that failed, or 0.
  int get_error_code() const { return error_code_; }

 private:
  std::size_t read_once(std::span<std::uint8_t> destination);

  FileDescriptor file_;
  std::array<std::uint8_t, 4096> buffer_{};
  std::span<std::uint8_t> unread_;
  int error_code_ = 0;
};

}  // namespace snellen::cli
