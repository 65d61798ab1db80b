// Resamples with guard pages around every buffer, on every instruction set.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>

#include "snellen/image/resample.hpp"
#include "support/guarded_buffer.hpp"
#include "support/test_image.hpp"

namespace snellen::test {

/// Returns what `write(kernels, data, stride)` writes to padded rows of `size`. Every instruction set must
/// write the same pixels, and leave the padding unchanged.
template <class Write>
TestImage write_on_every_isa(Size size, Write write) {
  constexpr int kPadding = 5;
  const std::ptrdiff_t stride = 3 * size.width + kPadding;
  TestImage expected;
  for (const detail::ImageKernelTable* kernels : detail::kBuiltImageKernelTables) {
    if (!detail::cpu_supports(kernels->isa)) continue;
    const GuardedBuffer rows(stride * size.height - kPadding);
    write(*kernels, rows.data(), stride);
    for (int y = 1; y < size.height; ++y) {
      const std::uint8_t* row = rows.data() + y * stride;
      EXPECT_EQ(std::count(row - kPadding, row, GuardedBuffer::kPoison), kPadding);
    }
    const TestImage actual =
        generate_image(size, [&](int x, int y, int c) { return rows.data()[y * stride + 3 * x + c]; });
    if (expected.rgb.empty()) expected = actual;
    EXPECT_EQ(compute_max_difference(actual, expected), 0) << to_string(kernels->isa);
  }
  return expected;
}

/// The scratch memory is poisoned, and of exactly the requested size.
inline TestImage resample_in_bands(const ImageView& view, Size size, Filter filter, int band_rows = 64) {
  const GuardedBuffer scratch(detail::resample_scratch_bytes(view, size, filter),
                              band_rows % 2 == 0 ? GuardSide::after : GuardSide::before);
  return write_on_every_isa(size, [&](const auto& kernels, std::uint8_t* rows, std::ptrdiff_t stride) {
    for (int y = 0; y < size.height; y += band_rows) {
      std::fill_n(scratch.data(), scratch.size(), 0xA5);
      detail::resample_rows(view, size, filter, y, std::min(band_rows, size.height - y), rows + y * stride,
                            stride, scratch.data(), PixelFormat::rgb, kernels);
    }
  });
}

inline TestImage convert_to_rgb(const ImageView& view) {
  return resample_in_bands(view, view.size(), Filter::bilinear);
}

}  // namespace snellen::test
