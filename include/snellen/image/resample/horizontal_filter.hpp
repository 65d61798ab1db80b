// Allocates and fills the tables of a HorizontalFilter.
#pragma once

#include <cstddef>
#include <cstdint>

#include "snellen/core/bump_allocator.hpp"
#include "snellen/core/geometry.hpp"
#include "snellen/image/kernels/kernel_table.hpp"

namespace snellen::detail {

inline int get_padded_width(const HorizontalFilter& filter) {
  return round_up(static_cast<int>(filter.width), HorizontalFilter::kBlockWidth);
}

inline HorizontalFilter allocate_horizontal_filter(int width, int pair_count, int pixel_stride,
                                                   BumpAllocator& allocator) {
  HorizontalFilter filter{nullptr, nullptr, pair_count, pixel_stride, width};
  filter.offsets = allocator.allocate<std::int32_t>(width);
  filter.weight_pairs =
      allocator.allocate<std::int32_t>(std::ptrdiff_t{get_padded_width(filter)} * pair_count);
  return filter;
}

/// Sets the taps of output pixel `x`: 2 * `filter.pair_count` `weights`, from source pixel `first_pixel`.
inline void set_taps(const HorizontalFilter& filter, int x, int first_pixel, const std::int16_t* weights) {
  constexpr int kBlockWidth = HorizontalFilter::kBlockWidth;
  filter.offsets[x] = first_pixel * filter.pixel_stride;
  std::int32_t* const pairs =
      filter.weight_pairs + std::ptrdiff_t{x & -kBlockWidth} * filter.pair_count + x % kBlockWidth;
  for (std::ptrdiff_t i = 0; i < filter.pair_count; ++i)
    pairs[i * kBlockWidth] = weights[2 * i] | weights[2 * i + 1] << 16;
}

}  // namespace snellen::detail
