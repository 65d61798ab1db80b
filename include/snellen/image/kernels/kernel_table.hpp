// The image kernels of one instruction set, each of which processes one row. Resizing and conversion use
// integer arithmetic, so every instruction set gives the same pixels.
//
// RGBX is four bytes per pixel, of which the last is unspecified. Its red and blue may be swapped: the
// kernels that write the output swap them back.
#pragma once

#include <cstddef>
#include <cstdint>

#include "snellen/simd/isa.hpp"

namespace snellen::detail {

/// The widest vector, in bytes. Scratch arrays have this many elements of padding, so that a loop over one
/// may end on a whole vector.
inline constexpr int kMaxVectorBytes = 32;

/// The number of adjacent byte columns that transpose_columns reads.
inline constexpr int kTransposedColumns = 8;

/// An intermediate row, between the two passes of a resize, has int16 samples with this many fraction bits.
inline constexpr int kIntermediateBits = 7;
/// The fraction bits of each filter's weights.
inline constexpr int kTriangleWeightBits = 14;
inline constexpr int kBilinearWeightBits = 11;

/// `y_gain` has 14 fraction bits. The others have 13, which leaves room for the largest, 2.15.
struct YuvCoefficients {
  std::int16_t y_offset, y_gain, v_to_red, u_to_green, v_to_green, u_to_blue;
};

/// A row of `width` pixels, which is even and at least kMaxVectorBytes. U and V are planar, or else
/// interleaved with each other.
struct YuvRow {
  const std::uint8_t* y;
  const std::uint8_t* u;
  const std::uint8_t* v;
  bool is_interleaved;
  std::ptrdiff_t width;
};

/// The output of a kernel: exactly `width` pixels of three bytes.
struct OutputRow {
  std::uint8_t* data;
  std::ptrdiff_t width;
  bool swap_red_blue;
};

/// The weighted sum of up to kMaxRowCount source rows. More would exceed the streams that a prefetcher
/// tracks.
struct VerticalSumParams {
  static constexpr int kMaxRowCount = 8;

  const std::uint8_t* rows[kMaxRowCount];  ///< After an odd `row_count`, one more valid row, of weight 0.
  const std::int16_t* weights;
  int row_count;
  std::ptrdiff_t byte_count;   ///< At least kMaxVectorBytes.
  bool is_first, is_last;      ///< Of the calls for one output row.
  std::int32_t* partial_sums;  ///< Carries the sums from one call to the next.
  std::int16_t* output;        ///< Written by the last call: the rows' layout, with kIntermediateBits.
};

/// Output pixel x is a weighted sum of 2 * `pair_count` adjacent source pixels, from sample `offsets[x]`.
struct HorizontalFilter {
  /// The tables are padded to a multiple of this many output pixels.
  static constexpr int kBlockWidth = 4;

  std::int32_t* offsets;
  std::int32_t* weight_pairs;  ///< [x / kBlockWidth][pair][x % kBlockWidth], each two int16.
  int pair_count;
  int pixel_stride;  ///< 3 or 4.
  std::ptrdiff_t width;
};

/// A separable filter of up to 4x4 taps, tabulated by sub-pixel phase. Each axis's weights sum to 1 <<
/// kWeightBits.
struct WarpFilter {
  static constexpr int kPhaseBits = 5;
  static constexpr int kWeightBits = 6;

  struct Phase {
    std::int32_t vertical[2];    ///< The byte pairs (w0, w1) and (w2, w3), each in both 16-bit halves.
    std::int32_t horizontal[2];  ///< The int16 pairs (w0, w2) and (w1, w3).
  };

  Phase phases[1 << kPhaseBits];
  bool has_four_rows;  ///< Otherwise w2 and w3 are zero.
};

/// Output pixel i has its first tap at (x + i * dx, y + i * dy) of an RGBX tile. The tile must hold 4x4
/// pixels from there, for i up to the output's width rounded up to kBlockWidth.
struct WarpRowParams {
  static constexpr int kFractionBits = 20;
  static constexpr int kBlockWidth = kMaxVectorBytes / 4;
  static constexpr int kMaxWidth = 128;  ///< Of the output.

  const std::uint8_t* tile;
  int tile_stride;
  std::int32_t x, y, dx, dy;
};

struct ImageKernelTable {
  Isa isa;

  /// Writes exactly `row.width` RGBX pixels, each within 1 of the exact value.
  void (*convert_yuv)(const YuvRow& row, const YuvCoefficients&, std::uint8_t* rgbx);
  /// Reads and writes `width` pixels, rounded up to kMaxVectorBytes.
  void (*expand_grey)(const std::uint8_t* grey, std::ptrdiff_t width, std::uint8_t* rgbx);
  /// Copies exactly `count` bytes that are `step` apart.
  void (*gather_bytes)(const std::uint8_t* source, std::ptrdiff_t step, std::ptrdiff_t count,
                       std::uint8_t* output);
  /// Writes byte column i of `row_count` source rows to row i of `output`, for kTransposedColumns columns.
  /// Each output row is rounded up to kMaxVectorBytes.
  void (*transpose_columns)(const std::uint8_t* source, std::ptrdiff_t source_stride,
                            std::ptrdiff_t row_count, std::uint8_t* output, std::ptrdiff_t output_stride);
  /// Reverses the order of `width` RGBX pixels in place.
  void (*reverse_row)(std::uint32_t* pixels, std::ptrdiff_t width);
  /// Reads exactly `output.width` pixels of `pixel_stride` (3 or 4) bytes.
  void (*pack_row)(const std::uint8_t* pixels, int pixel_stride, const OutputRow& output);

  void (*sum_rows)(const VerticalSumParams&);
  /// The triangle filter, from the output of sum_rows to an intermediate RGBX row.
  void (*filter_summed_row)(const std::int16_t* row, const HorizontalFilter&, std::int16_t* intermediate);
  /// The bilinear filter, from a source row of exactly `byte_count` bytes to an intermediate RGBX row.
  void (*filter_source_row)(const std::uint8_t* row, std::ptrdiff_t byte_count, const HorizontalFilter&,
                            std::int16_t* intermediate);
  void (*round_row)(const std::int16_t* intermediate, const OutputRow& output);
  /// Interpolates between two intermediate rows, with OpenCV's rounding.
  void (*blend_rows)(const std::int16_t* upper, const std::int16_t* lower, int lower_weight,
                     const OutputRow& output);

  // The warp's kernels.

  /// Reads exactly `width` pixels of three bytes.
  void (*expand_rgb)(const std::uint8_t* rgb, std::ptrdiff_t width, std::uint8_t* rgbx);
  /// sums[i] += bytes[i], for `count` rounded up to kMaxVectorBytes.
  void (*accumulate_row)(const std::uint8_t* bytes, std::ptrdiff_t count, std::int16_t* sums);
  /// Adds each run of `box_width` RGBX `column_sums` to its one of `box_sums`. Reads up to one pixel past the
  /// last.
  void (*accumulate_boxes)(const std::int16_t* column_sums, int box_count, int box_width,
                           std::int32_t* box_sums);
  /// Divides RGBX `box_sums` by `box_side` squared, for `box_count` rounded up to a whole vector.
  void (*average_boxes)(const std::int32_t* box_sums, int box_count, int box_side, std::uint8_t* rgbx);
  void (*warp_row)(const WarpRowParams&, const WarpFilter&, const OutputRow& output);
};

}  // namespace snellen::detail
