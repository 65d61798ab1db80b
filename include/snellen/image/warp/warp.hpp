// An antialiased similarity warp that uses only the stack.
//
// The source is first box-filtered by the smallest integer factor that leaves a reduction of at most 2. A
// triangle filter whose radius is that remaining reduction, and at least 1, then needs at most 4x4 taps. The
// output is split until each part's source pixels fit in one tile.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "snellen/image/buffer.hpp"
#include "snellen/image/kernels/kernel_table.hpp"
#include "snellen/image/warp/similarity.hpp"
#include "snellen/image/warp/tile_reader.hpp"

namespace snellen::detail {

/// The largest reduction, in source pixels per output pixel.
inline constexpr int kMaxWarpScale = 2 * TileReader::kMaxReduction;

/// `radius` is 1 to 2 source pixels. With four rows, a sample's position is one tap after its first;
/// otherwise it is at its first.
inline WarpFilter make_warp_filter(double radius) {
  constexpr int kPhaseCount = 1 << WarpFilter::kPhaseBits;
  WarpFilter filter{{}, radius > 1};
  for (int phase = 0; phase < kPhaseCount; ++phase) {
    const double position = (filter.has_four_rows ? 1 : 0) + static_cast<double>(phase) / kPhaseCount;
    std::array<double, 5> cumulative{};
    for (int i = 0; i < 4; ++i)
      cumulative[i + 1] = cumulative[i] + std::max(0.0, radius - std::abs(i - position));
    // Rounding the running sum makes the weights sum exactly.
    const double gain = (2 << WarpFilter::kWeightBits) / cumulative[4];
    const auto round_sum = [&](int i) { return (static_cast<int>(cumulative[i] * gain) + 1) / 2; };
    std::array<std::int32_t, 4> w{};
    for (int i = 0; i < 4; ++i) w[i] = round_sum(i + 1) - round_sum(i);
    filter.phases[phase] = {{(w[0] | w[1] << 8) * 0x10001, (w[2] | w[3] << 8) * 0x10001},
                            {w[0] | w[2] << 16, w[1] | w[3] << 16}};
  }
  return filter;
}

class SimilarityWarp {
 public:
  /// `transform` maps output coordinates to those of `source`, with a scale of at most kMaxWarpScale.
  SimilarityWarp(const ImageView& source, const Similarity& transform, const ImageBuffer& output,
                 const ImageKernelTable& kernels)
      : output_(output),
        kernels_(kernels),
        swap_red_blue_(is_blue_first(source.format()) != is_blue_first(output.format)),
        reduction_(std::max(1, static_cast<int>(std::ceil(transform.get_scale() / 2)))),
        filter_(make_warp_filter(std::max(1.0, transform.get_scale() / reduction_))),
        reader_(source, reduction_, kernels) {
    // Pixel centres are at half-integers. Half a phase is added, since the kernel truncates to a phase.
    const double offset = 0.5 / (1 << WarpFilter::kPhaseBits) - 0.5 - (filter_.has_four_rows ? 1 : 0);
    const Vector2 origin = transform.apply(0.5, 0.5);
    to_first_tap_ = {transform.a / reduction_, transform.b / reduction_, origin.x / reduction_ + offset,
                     origin.y / reduction_ + offset};
  }

  /// Writes `rect` of the output.
  void write_rect(Rect rect) {
    if (rect.width <= WarpRowParams::kMaxWidth && std::max(rect.width, rect.height) <= kMaxPartSide) {
      const Rect tile = get_tile_rect(rect);
      if (tile.width <= TileReader::kMaxWidth && tile.size().area() <= TileReader::kMaxArea)
        return write_from_tile(rect, tile);
    }
    // For an upright face, wide parts have fewer, longer source rows. For a tilted one, square parts have the
    // smallest tiles.
    const int max_aspect_ratio = 4 * std::abs(to_first_tap_.b) < std::abs(to_first_tap_.a) ? 3 : 1;
    if (rect.width > std::min(WarpRowParams::kMaxWidth,
                              std::max(WarpRowParams::kBlockWidth, max_aspect_ratio * rect.height))) {
      const int width = round_up(rect.width / 2, WarpRowParams::kBlockWidth);
      write_rect({rect.x, rect.y, width, rect.height});
      write_rect({rect.x + width, rect.y, rect.width - width, rect.height});
    } else {
      write_rect({rect.x, rect.y, rect.width, rect.height / 2});
      write_rect({rect.x, rect.y + rect.height / 2, rect.width, rect.height - rect.height / 2});
    }
  }

 private:
  /// Bounds a tile's side, so that its coordinates fit in WarpRowParams.
  static constexpr int kMaxPartSide = 256;

  /// The pixels of the reduced source that `rect` of the output reads. Its left edge and width are even, so
  /// that a YUV row consists of whole chroma pairs.
  Rect get_tile_rect(Rect rect) const {
    // More than the rounding error that the fixed-point steps accumulate along a row.
    constexpr double kMargin = 0.001;
    const int last_x = rect.x + round_up(rect.width, WarpRowParams::kBlockWidth) - 1;
    Vector2 low = to_first_tap_.apply(rect.x, rect.y);
    Vector2 high = low;
    for (const Vector2 corner :
         {to_first_tap_.apply(last_x, rect.y), to_first_tap_.apply(rect.x, rect.bottom() - 1),
          to_first_tap_.apply(last_x, rect.bottom() - 1)}) {
      low = {std::min(low.x, corner.x), std::min(low.y, corner.y)};
      high = {std::max(high.x, corner.x), std::max(high.y, corner.y)};
    }
    const auto floor = [](double value) { return static_cast<int>(std::floor(value)); };
    const int left = 2 * floor((low.x - kMargin) / 2);
    const int top = floor(low.y - kMargin);
    return {left, top, round_up(floor(high.x + kMargin) + 4 - left, 2),
            floor(high.y + kMargin) + (filter_.has_four_rows ? 4 : 2) - top};
  }

  void write_from_tile(Rect rect, Rect tile) {
    const auto to_fixed_point = [](double value) {
      return static_cast<std::int32_t>(value * (1 << WarpRowParams::kFractionBits));
    };
    WarpRowParams row{reader_.read_tile(tile),        4 * tile.width, 0, 0, to_fixed_point(to_first_tap_.a),
                      to_fixed_point(to_first_tap_.b)};
    for (int y = rect.y; y < rect.bottom(); ++y) {
      const Vector2 start = to_first_tap_.apply(rect.x, y);
      row.x = to_fixed_point(start.x - tile.x);
      row.y = to_fixed_point(start.y - tile.y);
      kernels_.warp_row(row, filter_, {output_.get_row(y) + 3 * rect.x, rect.width, swap_red_blue_});
    }
  }

  const ImageBuffer& output_;
  const ImageKernelTable& kernels_;
  bool swap_red_blue_;
  int reduction_;
  WarpFilter filter_;
  Similarity to_first_tap_;  ///< From an output pixel's indices to its first tap in the reduced source.
  TileReader reader_;
};

}  // namespace snellen::detail
