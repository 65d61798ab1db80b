// Partitions a rectangle into tiles of nearly equal size.
#pragma once

#include <algorithm>

#include "snellen/core/geometry.hpp"

namespace snellen::detail {

/// The partition depends on shape alone, so the thread count cannot change a result.
class Tiling {
 public:
  /// A tile is at most `max_width` wide and holds at most `max_pixels`, but is at least `alignment` high. Its
  /// edges are multiples of `alignment` from the corner of `rect`.
  Tiling(Rect rect, int max_width, int max_pixels, int alignment)
      : rect_(rect),
        alignment_(alignment),
        unit_columns_(ceil_div(rect.width, alignment)),
        unit_rows_(ceil_div(rect.height, alignment)),
        columns_(ceil_div(unit_columns_, max_width / alignment)),
        max_tile_rows_(std::clamp(max_pixels / (ceil_div(unit_columns_, columns_) * alignment * alignment), 1,
                                  unit_rows_)),
        rows_(ceil_div(unit_rows_, max_tile_rows_)) {}

  /// Adds a row of tiles if that makes their count even, so that two threads finish together.
  Tiling with_even_count() const {
    Tiling result = *this;
    if (size() % 2 == 1 && rows_ < unit_rows_) ++result.rows_;
    return result;
  }

  int size() const { return columns_ * rows_; }

  /// It also bounds the tiles of any horizontal band of the same rectangle.
  Size get_max_tile_size() const {
    return {ceil_div(unit_columns_, columns_) * alignment_, max_tile_rows_ * alignment_};
  }

  Rect operator[](int index) const {
    const int row = index / columns_;
    const int column = index % columns_;
    const int x = get_boundary(column, columns_, unit_columns_);
    const int y = get_boundary(row, rows_, unit_rows_);
    return {rect_.x + x, rect_.y + y,
            std::min(get_boundary(column + 1, columns_, unit_columns_), rect_.width) - x,
            std::min(get_boundary(row + 1, rows_, unit_rows_), rect_.height) - y};
  }

 private:
  int get_boundary(int index, int part_count, int unit_count) const {
    return static_cast<int>(static_cast<long long>(index) * unit_count / part_count) * alignment_;
  }

  Rect rect_;
  int alignment_;
  int unit_columns_;  ///< In units of `alignment_`, as are the other counts of rows.
  int unit_rows_;
  int columns_;
  int max_tile_rows_;
  int rows_;
};

}  // namespace snellen::detail
