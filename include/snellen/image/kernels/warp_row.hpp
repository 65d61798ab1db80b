// The kernels of the affine warp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "snellen/image/kernels/convert_row.hpp"
#include "snellen/image/kernels/kernel_table.hpp"
#include "snellen/image/kernels/pixel_ops.hpp"

namespace snellen::detail {

template <class V>
void accumulate_row(const std::uint8_t* bytes, std::ptrdiff_t count, std::int16_t* sums) {
  using P = PixelOps<V>;
  using U16 = typename P::U16;
  for (std::ptrdiff_t i = 0; i < count; i += P::kBytes / 2)
    store_vector(sums + i, load_unaligned<U16>(sums + i) + reinterpret_cast<U16>(P::load_widened(bytes + i)));
}

template <class V>
void accumulate_boxes(const std::int16_t* column_sums, int box_count, int box_width, std::int32_t* box_sums) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  const S32 both_columns = S32{} + 0x10001;
  const S32 last_weights = box_width % 2 == 0 ? both_columns : S32{} + 1;
  for (int box = 0; box < box_count; box += P::kBytes / 16) {
    // Past an odd `box_count`, the second lane adds zero to a box that a later call may use.
    const bool has_second_box = box + 1 < box_count;
    const std::int16_t* lane0 = column_sums + 4 * box * box_width;
    const std::int16_t* lane1 = has_second_box ? lane0 + 4 * box_width : lane0;
    S32 sum{};
    int x = 0;
    for (; x + 2 < box_width; x += 2)
      sum += P::weigh_two_pixels(lane0 + 4 * x, lane1 + 4 * x, 4, both_columns);
    sum += P::weigh_two_pixels(lane0 + 4 * x, lane1 + 4 * x, 4, last_weights);
    if (!has_second_box) sum &= S32{-1, -1, -1, -1};
    store_vector(box_sums + 4 * box, load_unaligned<S32>(box_sums + 4 * box) + sum);
  }
}

template <class V>
void average_boxes(const std::int32_t* box_sums, int box_count, int box_side, std::uint8_t* rgbx) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  const float inverse_area = 1.0F / static_cast<float>(box_side * box_side);
  // Adding 2^23 rounds half to even, into the low bits. Rounding halves up would brighten a 2x2 box's mean.
  const auto get_mean = [&](int box) {
    const auto* sums = reinterpret_cast<const std::uint8_t*>(box_sums + 4 * box);
    const auto floats =
        __builtin_convertvector(reinterpret_cast<S32>(P::load_lanes(sums, sums + 64)), typename P::F32);
    return reinterpret_cast<S32>(floats * inverse_area + 0x1p23F) & 0xFF;
  };
  for (int box = 0; box < box_count; box += P::kBytes / 4)
    store_vector(rgbx + 4 * box, P::narrow(P::narrow(get_mean(box), get_mean(box + 1)),
                                           P::narrow(get_mean(box + 2), get_mean(box + 3))));
}

/// The taps and the weights of one output pixel.
struct WarpSample {
  const std::uint8_t* first_tap;
  const std::int32_t* vertical_weights;
  const std::int32_t* horizontal_weights;
};

SNELLEN_INLINE WarpSample locate_warp_sample(const WarpRowParams& row, const WarpFilter& filter, int index) {
  constexpr int kFractionBits = WarpRowParams::kFractionBits;
  constexpr int kPhaseShift = kFractionBits - WarpFilter::kPhaseBits;
  constexpr std::uint32_t kPhaseMask = (1U << WarpFilter::kPhaseBits) - 1;
  const auto x = static_cast<std::uint32_t>(row.x + index * row.dx);
  const auto y = static_cast<std::uint32_t>(row.y + index * row.dy);
  return {row.tile +
              ((y >> kFractionBits) * static_cast<std::uint32_t>(row.tile_stride) + 4 * (x >> kFractionBits)),
          filter.phases[(y >> kPhaseShift) & kPhaseMask].vertical,
          filter.phases[(x >> kPhaseShift) & kPhaseMask].horizontal};
}

/// Output pixel `index` in the first lane, and `index` + 4 in the second.
template <class V, int RowPairCount>
SNELLEN_INLINE auto warp_pixel(const WarpRowParams& row, const WarpFilter& filter, int index) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  constexpr int kShift = 2 * WarpFilter::kWeightBits;
  const WarpSample a = locate_warp_sample(row, filter, index);
  const WarpSample b = locate_warp_sample(row, filter, index + P::kBytes / 4 - 4);
  VectorPair<S16> columns{};
  SNELLEN_UNROLL
  for (int pair = 0; pair < RowPairCount; ++pair) {
    const std::ptrdiff_t upper = 2 * pair * row.tile_stride;
    const std::ptrdiff_t lower = upper + row.tile_stride;
    const auto term = P::weigh_bytes(
        P::load_lanes(a.first_tap + upper, b.first_tap + upper),
        P::load_lanes(a.first_tap + lower, b.first_tap + lower),
        reinterpret_cast<S16>(P::broadcast_lanes(a.vertical_weights + pair, b.vertical_weights + pair)));
    columns = {columns.first + term.first, columns.second + term.second};
  }
  const auto sum =
      P::weigh_four_pixels(columns, P::broadcast_lanes(a.horizontal_weights, b.horizontal_weights),
                           P::broadcast_lanes(a.horizontal_weights + 1, b.horizontal_weights + 1));
  return (sum + (1 << (kShift - 1))) >> kShift;
}

/// Warps into a local RGBX buffer, so that the loop body is instantiated once, not again for the row's tail.
template <class V, int RowPairCount>
void warp_pixels(WarpRowParams row, const WarpFilter& filter, int count, std::uint8_t* rgbx) {
  using P = PixelOps<V>;
  for (int x = 0; x < count; x += P::kBytes / 4) {
    const auto first = P::narrow(warp_pixel<V, RowPairCount>(row, filter, x),
                                 warp_pixel<V, RowPairCount>(row, filter, x + 1));
    const auto second = P::narrow(warp_pixel<V, RowPairCount>(row, filter, x + 2),
                                  warp_pixel<V, RowPairCount>(row, filter, x + 3));
    store_vector(rgbx + 4 * x, P::narrow(first, second));
  }
}

template <class V>
void warp_row(const WarpRowParams& row, const WarpFilter& filter, const OutputRow& output) {
  std::uint8_t rgbx[4 * WarpRowParams::kMaxWidth];
  const auto warp = filter.has_four_rows ? warp_pixels<V, 2> : warp_pixels<V, 1>;
  warp(row, filter, static_cast<int>(output.width), rgbx);
  write_output_row<V>(
      output, [&](std::ptrdiff_t x) { return load_unaligned<typename PixelOps<V>::U8>(rgbx + 4 * x); });
}

}  // namespace snellen::detail
