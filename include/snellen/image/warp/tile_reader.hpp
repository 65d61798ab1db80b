// Copies a rectangle of a view to an RGBX tile, reduced by an integer factor, with black outside the view.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "snellen/core/bump_allocator.hpp"
#include "snellen/core/geometry.hpp"
#include "snellen/image/resample/row_reader.hpp"

namespace snellen::detail {

class TileReader {
 public:
  static constexpr int kMaxWidth = 256;
  static constexpr int kMaxArea = 8192;
  /// The sum of a box of this side fits in an int32.
  static constexpr int kMaxReduction = 2048;

  /// Each tile pixel is the mean of `reduction` x `reduction` pixels of `view`.
  TileReader(const ImageView& view, int reduction, const ImageKernelTable& kernels)
      : view_(view), reduction_(reduction), kernels_(kernels) {}

  /// The size of the reduced view. Its last row and column may be partly black.
  Size get_reduced_size() const {
    return {ceil_div(view_.size().width, reduction_), ceil_div(view_.size().height, reduction_)};
  }

  /// Returns `rect` of the reduced view, without row padding. It is within kMaxWidth and kMaxArea.
  const std::uint8_t* read_tile(Rect rect) {
    const Rect inside = intersect(rect, to_rect(get_reduced_size()));
    if (inside.size() != rect.size()) std::fill_n(tile_.data(), rect.size().area(), 0);
    if (inside.size().area() == 0) return as_bytes(tile_.data());
    std::uint32_t* const output = tile_.data() + (inside.y - rect.y) * rect.width + (inside.x - rect.x);
    if (reduction_ == 1) {
      copy_rows(inside, output, rect.width);
    } else {
      for (int y = 0; y < inside.height; ++y)
        reduce_row({inside.x, inside.y + y, inside.width, 1}, output + y * rect.width);
    }
    return as_bytes(tile_.data());
  }

 private:
  /// This many bytes sum without overflow in an int16.
  static constexpr int kMaxSummedRows = 128;

  static std::uint8_t* as_bytes(std::uint32_t* pixels) { return reinterpret_cast<std::uint8_t*>(pixels); }

  /// Calls `use(y, rgbx)` for each row of `rect` of the view, which is at most kMaxWidth wide.
  template <class Use>
  void for_each_row(Rect rect, Use use) {
    BumpAllocator allocator(reader_scratch_.data(), kMaxVectorBytes);
    RowReader reader(view_.region(rect), kernels_, 1, allocator);
    for (int y = 0; y < rect.height; ++y) {
      const std::uint8_t* row = reader.read_row(y);
      // A row that is read in place has no padding. Such a reader uses no scratch memory, so the row is
      // copied there.
      if (reader.get_pixel_stride() == 3) {
        kernels_.expand_rgb(row, rect.width, reader_scratch_.data());
      } else if (reader.is_in_place()) {
        std::memcpy(reader_scratch_.data(), row, 4 * static_cast<std::size_t>(rect.width));
      }
      use(y, reader.is_in_place() ? reader_scratch_.data() : row);
    }
  }

  void copy_rows(Rect rect, std::uint32_t* output, std::ptrdiff_t stride) {
    for_each_row(rect, [&](int y, const std::uint8_t* rgbx) {
      std::memcpy(output + y * stride, rgbx, 4 * static_cast<std::size_t>(rect.width));
    });
  }

  /// `row` is one row of the reduced view. A block of source columns is several whole boxes, or part of one.
  void reduce_row(Rect row, std::uint32_t* output) {
    const int boxes_per_block = std::max(1, kMaxWidth / reduction_);
    std::fill_n(box_sums_.data(), 4 * row.width, 0);
    for (int box = 0; box < row.width; box += boxes_per_block) {
      const int box_count = std::min(boxes_per_block, row.width - box);
      for (int x = 0; x < reduction_; x += kMaxWidth) {
        const int box_width = std::min(kMaxWidth, reduction_ - x);
        for (int y = 0; y < reduction_; y += kMaxSummedRows) {
          sum_columns({(row.x + box) * reduction_ + x, row.y * reduction_ + y, box_count * box_width,
                       std::min(kMaxSummedRows, reduction_ - y)});
          kernels_.accumulate_boxes(column_sums_.data(), box_count, box_width, &box_sums_[4 * box]);
        }
      }
    }
    kernels_.average_boxes(box_sums_.data(), row.width, reduction_, reader_scratch_.data());
    std::memcpy(output, reader_scratch_.data(), 4 * static_cast<std::size_t>(row.width));
  }

  /// `block` may extend past the right and the bottom of the view.
  void sum_columns(Rect block) {
    std::fill_n(column_sums_.data(), 4 * block.width, 0);
    const Rect inside = intersect(block, to_rect(view_.size()));
    if (inside.size().area() == 0) return;
    for_each_row(inside, [&](int /*y*/, const std::uint8_t* rgbx) {
      kernels_.accumulate_row(rgbx, 4 * inside.width, column_sums_.data());
    });
    // The kernel's last vector can spill into the columns that are outside.
    std::fill(&column_sums_[4 * inside.width], &column_sums_[4 * block.width], 0);
  }

  const ImageView& view_;
  int reduction_;
  const ImageKernelTable& kernels_;
  std::array<std::uint32_t, kMaxArea> tile_;
  std::array<std::int32_t, 4 * kMaxWidth + kMaxVectorBytes> box_sums_;
  std::array<std::int16_t, 4 * kMaxWidth + kMaxVectorBytes> column_sums_;
  /// A RowReader's largest need is a rotated YUV view: 20 bytes per pixel, and its arrays' padding.
  alignas(64) std::array<std::uint8_t, 20 * kMaxWidth + 1536> reader_scratch_;
};

}  // namespace snellen::detail
