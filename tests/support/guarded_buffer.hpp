// Memory between two guard pages, so that an out-of-bounds access faults in every build.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "snellen/core/geometry.hpp"

namespace snellen::test {

/// The end that is adjacent to its guard page. Unless the size is whole pages, only one can be.
enum class GuardSide { before, after };

class GuardedBuffer {
 public:
  /// The initial value of each byte. As a float it is NaN, which propagates into any result.
  static constexpr std::uint8_t kPoison = 0xFF;

  GuardedBuffer() = default;

  explicit GuardedBuffer(std::size_t size, GuardSide guard_side = GuardSide::after) : size_(size) {
    const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t usable_bytes = detail::round_up(size, page_bytes);
    void* const pages =
        mmap(nullptr, usable_bytes + 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) std::abort();  // NOLINT(performance-no-int-to-ptr)
    pages_ = {static_cast<std::uint8_t*>(pages), Unmap{usable_bytes + 2 * page_bytes}};
    if (usable_bytes > 0 && mprotect(pages_.get() + page_bytes, usable_bytes, PROT_READ | PROT_WRITE) != 0)
      std::abort();
    std::memset(pages_.get() + page_bytes, kPoison, usable_bytes);
    data_ = pages_.get() + page_bytes + (guard_side == GuardSide::before ? 0 : usable_bytes - size);
  }

  std::uint8_t* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::uint8_t* pages) const { munmap(pages, size); }
  };

  std::unique_ptr<std::uint8_t, Unmap> pages_{nullptr, Unmap{0}};
  std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace snellen::test
