// Reads columns of a plane as contiguous rows, for a view that is rotated by 90 or 270 degrees.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "snellen/core/bump_allocator.hpp"
#include "snellen/image/kernels/kernel_table.hpp"
#include "snellen/image/resample/frame_line.hpp"

namespace snellen::detail {

/// Transposes kTransposedColumns adjacent byte columns at a time, so that each cache line is fetched less
/// often.
class ColumnCache {
 public:
  ColumnCache() = default;

  /// Each column has `height` samples, and is stored after `padding` unspecified bytes.
  ColumnCache(std::ptrdiff_t height, std::ptrdiff_t padding, BumpAllocator& allocator)
      : height_(height),
        padding_(padding),
        stride_(padding + height + kMaxVectorBytes),
        buffer_(allocator.allocate<std::uint8_t>(kTransposedColumns * stride_)) {}

  /// Returns `column` with its padding, valid until the next call. The columns from `first` to `last`, given
  /// as the addresses of their top samples, include it and may all be read.
  [[gnu::noinline]] const std::uint8_t* read_column(const ImageKernelTable& kernels, StridedSamples column,
                                                    const std::uint8_t* first, const std::uint8_t* last) {
    const std::ptrdiff_t column_count = last - first + 1;
    if (column_count < kTransposedColumns) {
      kernels.gather_bytes(column.data, column.step, height_, buffer_ + padding_);
      return buffer_;
    }
    const std::ptrdiff_t index = column.data - first;
    const std::ptrdiff_t block =
        std::min(index / kTransposedColumns * kTransposedColumns, column_count - kTransposedColumns);
    if (block != cached_block_)
      kernels.transpose_columns(first + block, column.step, height_, buffer_ + padding_, stride_);
    cached_block_ = block;
    return buffer_ + (index - block) * stride_;
  }

 private:
  std::ptrdiff_t height_ = 0;
  std::ptrdiff_t padding_ = 0;
  std::ptrdiff_t stride_ = 0;
  std::uint8_t* buffer_ = nullptr;
  std::ptrdiff_t cached_block_ = -1;
};

}  // namespace snellen::detail
