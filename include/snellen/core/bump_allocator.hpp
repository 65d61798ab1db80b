// Scratch memory, laid out and measured by the same code.
#pragma once

#include <cstddef>
#include <cstdint>

#include "snellen/core/geometry.hpp"

namespace snellen::detail {

/// Allocates consecutive 64-byte aligned arrays from `memory`. If that is null, it only sums their sizes.
class BumpAllocator {
 public:
  /// Each array gets `padding_count` more elements than requested.
  explicit BumpAllocator(std::uint8_t* memory, std::ptrdiff_t padding_count = 0)
      : memory_(memory), padding_count_(padding_count) {}

  template <class T>
  T* allocate(std::ptrdiff_t count) {
    void* array = memory_ == nullptr ? nullptr : memory_ + used_bytes_;
    used_bytes_ += round_up(static_cast<std::size_t>(count + padding_count_) * sizeof(T), std::size_t{64});
    return static_cast<T*>(array);
  }

  std::size_t get_used_bytes() const { return used_bytes_; }

 private:
  std::uint8_t* memory_;
  std::ptrdiff_t padding_count_;
  std::size_t used_bytes_ = 0;
};

}  // namespace snellen::detail
