// Allocates the short-lived buffers of one inference from a block of memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "snellen/core/geometry.hpp"

namespace snellen::detail {

/// A deterministic first-fit allocator. The same calls give the same offsets, so an arena without memory
/// plans a run, and threads that each keep an arena over the same memory agree without synchronising.
class Arena {
  struct Deleter {
    Arena* arena;
    std::uint64_t offset;
    void operator()(std::uint8_t* /*data*/) const { arena->deallocate(offset); }
  };

 public:
  static constexpr std::size_t kMaxLiveAllocations = 24;

  using Allocation = std::unique_ptr<std::uint8_t, Deleter>;

  explicit Arena(std::uint8_t* memory = nullptr) : memory_(memory) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  bool is_planning() const { return memory_ == nullptr; }

  /// The size of memory that the calls so far have needed.
  std::uint64_t get_peak_bytes() const { return peak_bytes_; }

  /// Whether an allocation was refused for exceeding kMaxLiveAllocations. Planning checks this, so that it
  /// cannot happen in a real run.
  bool has_overflowed() const { return overflowed_; }

  Allocation allocate(std::uint64_t size) {
    if (live_count_ == spans_.size()) {
      overflowed_ = true;
      return {nullptr, Deleter{}};
    }
    size = round_up<std::uint64_t>(std::max<std::uint64_t>(size, 1), 64);
    std::size_t index = 0;
    std::uint64_t offset = 0;
    while (index < live_count_ && spans_[index].begin < offset + size) offset = spans_[index++].end;
    for (std::size_t i = live_count_++; i > index; --i) spans_[i] = spans_[i - 1];
    spans_[index] = {offset, offset + size};
    peak_bytes_ = std::max(peak_bytes_, offset + size);
    return {is_planning() ? &placeholder_ : memory_ + offset, Deleter{this, offset}};
  }

 private:
  struct Span {
    std::uint64_t begin;
    std::uint64_t end;
  };

  void deallocate(std::uint64_t offset) {
    const Span* const end = std::remove_if(spans_.data(), spans_.data() + live_count_,
                                           [&](const Span& span) { return span.begin == offset; });
    live_count_ = static_cast<std::size_t>(end - spans_.data());
  }

  std::uint8_t* memory_;
  std::array<Span, kMaxLiveAllocations> spans_{};  ///< The live allocations, sorted by offset.
  std::size_t live_count_ = 0;
  std::uint64_t peak_bytes_ = 0;
  bool overflowed_ = false;
  std::uint8_t placeholder_ = 0;  ///< A non-null address while planning, so that the deleter runs.
};

}  // namespace snellen::detail
