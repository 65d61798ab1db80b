#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

namespace snellen::cli {

/// Owns a POSIX file descriptor. A negative value means none.
class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor = -1) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor() {
    const int saved_errno = errno;
    close();
    errno = saved_errno;
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

  /// False, with errno set, if a delayed write failed.
  bool close() { return descriptor_ < 0 || ::close(std::exchange(descriptor_, -1)) == 0; }

  /// False, with errno set, unless every byte was written.
  [[nodiscard]] bool write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count <= 0) return false;
      bytes.remove_prefix(count);
    }
    return true;
  }

  /// Passes the rest of the file to `consume(std::string_view)` in chunks. False, with errno set, if a read
  /// fails.
  template <class Consumer>
  [[nodiscard]] bool read_chunks(const Consumer& consume) const {
    char buffer[1 << 16];
    ssize_t count = 0;
    while ((count = read(descriptor_, buffer, sizeof buffer)) > 0) consume(std::string_view(buffer, count));
    return count == 0;
  }

 private:
  int descriptor_;
};

}  // namespace snellen::cli
