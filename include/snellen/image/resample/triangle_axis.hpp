// The weights of Pillow's BILINEAR filter along one axis: a triangle whose radius is the reduction factor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "snellen/core/geometry.hpp"
#include "snellen/image/kernels/kernel_table.hpp"

namespace snellen::detail {

/// Positions are in units of 1 / (2 * output_size) source pixels, which makes every pixel centre an integer.
class TriangleAxis {
 public:
  struct Support {
    int first;
    int count;
  };

  TriangleAxis(int source_size, int output_size)
      : source_size_(source_size),
        output_size_(std::max(output_size, 1)),
        radius_(2 * std::max(source_size_, output_size_)),
        tap_count_(round_up(static_cast<int>(std::min(ceil_div(radius_, output_size_), source_size_)), 2)) {}

  /// A bound on Support::count. It is even, since taps are summed in pairs.
  int get_tap_count() const { return tap_count_; }

  /// Returns the source pixels of output pixel `index`. Writes get_tap_count() `weights`, padded with zeros.
  [[gnu::noinline]] Support compute_weights(int index, std::int16_t* weights) const {
    const std::int64_t centre = (2 * index + 1) * source_size_;
    const std::int64_t first =
        std::max<std::int64_t>(0, centre - radius_ + output_size_) / (2 * output_size_);
    const std::int64_t end =
        std::min(source_size_, ceil_div(centre + radius_ - output_size_, 2 * output_size_));
    const auto get_height = [&](std::int64_t x) {
      return radius_ - std::abs((2 * x + 1) * output_size_ - centre);
    };

    std::int64_t total = 0;
    for (std::int64_t x = first; x < end; ++x) total += get_height(x);
    // Rounding the running sum, not each weight, makes the weights sum to exactly 1. `total` is under 2^42,
    // so the reciprocal keeps at least 20 bits.
    constexpr int kShift = 62 - kTriangleWeightBits;
    const std::int64_t reciprocal = (std::int64_t{1} << 62) / std::max<std::int64_t>(total, 1);
    std::int64_t sum = std::int64_t{1} << (kShift - 1);
    for (std::int64_t x = first; x < first + tap_count_; ++x) {
      const std::int64_t previous = sum >> kShift;
      if (x < end) sum += get_height(x) * reciprocal;
      weights[x - first] = static_cast<std::int16_t>((sum >> kShift) - previous);
    }
    return {static_cast<int>(first), static_cast<int>(end - first)};
  }

 private:
  std::int64_t source_size_;
  std::int64_t output_size_;
  std::int64_t radius_;
  int tap_count_;
};

}  // namespace snellen::detail
