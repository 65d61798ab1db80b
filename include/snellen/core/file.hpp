// Reading a whole file.
#pragma once

#include <string>

#include "snellen/core/bytes.hpp"
#include "snellen/core/result.hpp"

#ifdef SNELLEN_NO_FILES
namespace snellen::detail {

inline Result<Bytes> read_file(const std::string& /*path*/) {
  return Error{ErrorCode::unsupported, "file access is disabled by SNELLEN_NO_FILES: load from memory"};
}

}  // namespace snellen::detail
#else
#include <sys/stat.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <system_error>
#include <utility>

namespace snellen::detail {

/// The limit on a pipe, which has no known length and may never end.
inline constexpr std::size_t kMaxStreamBytes = std::size_t{1} << 30;

inline Error make_file_error(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      return {ErrorCode::io, "no such file"};
    case EISDIR:
      return {ErrorCode::io, "is a directory, not a file"};
    case ENOMEM:
      return make_out_of_memory_error();
    case EACCES:
      return {ErrorCode::io, "permission denied"};
    default:
      return {ErrorCode::io, "cannot be read: " + std::generic_category().message(code)};
  }
}

/// A buffer of `size` bytes that starts with the first `copy_count` of `bytes`.
inline Result<Bytes> reallocate(const Bytes& bytes, std::size_t copy_count, std::size_t size) {
  Result<Bytes> copy = Bytes::allocate(size);
  if (copy && copy_count > 0) std::memcpy(copy->data(), bytes.data(), copy_count);
  return copy;
}

/// Reads to the end of `stream`. Nothing is copied if it holds exactly `expected_size` bytes.
[[gnu::cold]] inline Result<Bytes> read_stream(std::FILE* stream, std::size_t expected_size) {
  Result<Bytes> bytes = Bytes::allocate(expected_size);
  std::size_t filled = 0;
  while (bytes) {
    filled += std::fread(bytes->data() + filled, 1, bytes->size() - filled, stream);
    const int next = std::feof(stream) != 0 || std::ferror(stream) != 0 ? EOF : std::fgetc(stream);
    if (std::ferror(stream) != 0) return make_file_error(errno);
    if (next == EOF) return filled == bytes->size() ? std::move(bytes) : reallocate(*bytes, filled, filled);
    if (filled >= kMaxStreamBytes) return Error{ErrorCode::too_large, "the stream is longer than 1 GiB"};
    bytes = reallocate(*bytes, filled, filled < 32768 ? 65536 : 2 * filled);
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the block has just grown past `filled`.
    if (bytes) bytes->data()[filled++] = static_cast<std::uint8_t>(next);
  }
  return bytes;
}

/// Errors name the cause and leave the path to the caller.
[[gnu::cold]] inline Result<Bytes> read_file(const std::string& path) {
  struct Close {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };
  const std::unique_ptr<std::FILE, Close> file(std::fopen(path.c_str(), "rb"));
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) return make_file_error(errno);
  if (S_ISDIR(status.st_mode)) return make_file_error(EISDIR);
  if (status.st_size > INT32_MAX) return Error{ErrorCode::too_large, "the file is 2 GiB or longer"};
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the Result owns the block.
  return read_stream(file.get(), static_cast<std::size_t>(status.st_size));
}

}  // namespace snellen::detail
#endif
