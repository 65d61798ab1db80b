// Antialiased reduction. The vertical pass comes first, so the costlier horizontal pass runs once per output
// row.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "snellen/core/bump_allocator.hpp"
#include "snellen/image/resample/horizontal_filter.hpp"
#include "snellen/image/resample/row_reader.hpp"
#include "snellen/image/resample/triangle_axis.hpp"

namespace snellen::detail {

/// Sums source rows, then filters the sum horizontally to an intermediate row of the output's width.
class TriangleRowFilter {
 public:
  /// A sum has at most `max_row_count` rows.
  TriangleRowFilter(const ImageView& source, int width, const ImageKernelTable& kernels,
                    BumpAllocator& allocator, int max_row_count = 1)
      : reader_(source, kernels, std::min(max_row_count, kGroupSize), allocator),
        axis_(source.size().width, width),
        byte_count_(
            std::max<std::ptrdiff_t>(kMaxVectorBytes, reader_.get_width() * reader_.get_pixel_stride())),
        filter_(allocate_horizontal_filter(width, axis_.get_tap_count() / 2, reader_.get_pixel_stride(),
                                           allocator)),
        weights_(allocator.allocate<std::int16_t>(axis_.get_tap_count())),
        partial_sums_(allocator.allocate<std::int32_t>(max_row_count > kGroupSize ? byte_count_ : 0)),
        row_sum_(allocator.allocate<std::int16_t>(byte_count_ + std::ptrdiff_t{axis_.get_tap_count()} *
                                                                    filter_.pixel_stride)) {}

  void initialize() {
    const auto width = static_cast<int>(filter_.width);
    const int ratio = reader_.get_width() % width == 0 ? static_cast<int>(reader_.get_width() / width) : 0;
    int first_pixel = 0;
    for (int x = 0; x < get_padded_width(filter_); ++x) {
      // At an integer ratio, only the two edge pixels have weights of their own.
      const bool repeats = ratio > 0 && x >= 2 && x < width - 1;
      first_pixel =
          repeats ? first_pixel + ratio : axis_.compute_weights(std::min(x, width - 1), weights_).first;
      set_taps(filter_, x, first_pixel, weights_);
    }
  }

  void filter_row(int y, std::int16_t* intermediate) {
    constexpr std::array<std::int16_t, 2> kUnitWeight{1 << kTriangleWeightBits, 0};
    filter_rows({y, 1}, kUnitWeight.data(), intermediate);
  }

  /// An odd number of `row_weights` is followed by a zero.
  void filter_rows(TriangleAxis::Support rows, const std::int16_t* row_weights, std::int16_t* intermediate) {
    for (int begin = 0; begin < rows.count; begin += kGroupSize) {
      const int count = std::min(kGroupSize, rows.count - begin);
      VerticalSumParams params{{},         row_weights + begin,         count,         byte_count_,
                               begin == 0, begin + count == rows.count, partial_sums_, row_sum_};
      for (int i = 0; i < kGroupSize; ++i)
        params.rows[i] = i < count ? reader_.read_row(rows.first + begin + i) : params.rows[0];
      reader_.get_kernels().sum_rows(params);
    }
    reader_.get_kernels().filter_summed_row(row_sum_, filter_, intermediate);
  }

 private:
  static constexpr int kGroupSize = VerticalSumParams::kMaxRowCount;

  RowReader reader_;
  TriangleAxis axis_;
  std::ptrdiff_t byte_count_;
  HorizontalFilter filter_;
  std::int16_t* weights_;
  std::int32_t* partial_sums_;
  std::int16_t* row_sum_;
};

/// For an output with fewer rows than its source.
class AntialiasedResizer {
 public:
  AntialiasedResizer(const ImageView& source, Size size, const ImageKernelTable& kernels,
                     BumpAllocator& allocator)
      : kernels_(kernels),
        axis_(source.size().height, size.height),
        row_filter_(source, size.width, kernels, allocator, axis_.get_tap_count()),
        weights_(allocator.allocate<std::int16_t>(axis_.get_tap_count())),
        intermediate_(allocator.allocate<std::int16_t>(std::ptrdiff_t{4} * size.width)) {}

  void initialize() { row_filter_.initialize(); }

  void write_row(int y, const OutputRow& output) {
    row_filter_.filter_rows(axis_.compute_weights(y, weights_), weights_, intermediate_);
    kernels_.round_row(intermediate_, output);
  }

 private:
  const ImageKernelTable& kernels_;
  TriangleAxis axis_;
  TriangleRowFilter row_filter_;
  std::int16_t* weights_;
  std::int16_t* intermediate_;
};

}  // namespace snellen::detail
