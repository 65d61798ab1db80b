// A detector's input: the resized pixels inside a grey border that is never stored.
#pragma once

#include <cstdint>
#include <cstring>

#include "snellen/image/letterbox.hpp"
#include "snellen/image/resample.hpp"

namespace snellen::detail {

struct LetterboxedImage {
  RgbRows pixels;
  Letterbox letterbox;

  /// `count` pixels from (x, y): in the image itself, or else copied with their border to `scratch_row`.
  /// Pixels outside the padded size are zero, as a convolution's padding is.
  const std::uint8_t* get_row(int x, int y, int count, std::uint8_t* scratch_row) const {
    constexpr int kGrey = 114;
    const Rect row{x, y, count, 1};
    const Rect in_image =
        intersect(row, {letterbox.left, letterbox.top, pixels.size.width, pixels.size.height});
    const auto get_source = [&] {
      return pixels.data + (y - letterbox.top) * pixels.stride +
             std::ptrdiff_t{3} * (in_image.x - letterbox.left);
    };
    if (in_image.size().area() == count) return get_source();
    const Rect in_border = intersect(row, to_rect(letterbox.padded));
    const auto fill_around = [&](Rect outer, Rect inner, int value) {
      if (outer.size().area() == 0) return;
      if (inner.size().area() == 0) inner = {outer.x, y, 0, 1};
      std::memset(scratch_row + std::ptrdiff_t{3} * (outer.x - x), value,
                  std::size_t{3} * (inner.x - outer.x));
      std::memset(scratch_row + std::ptrdiff_t{3} * (inner.right() - x), value,
                  std::size_t{3} * (outer.right() - inner.right()));
    };
    fill_around(row, in_border, 0);
    fill_around(in_border, in_image, kGrey);
    if (in_image.size().area() > 0)
      std::memcpy(scratch_row + std::ptrdiff_t{3} * (in_image.x - x), get_source(),
                  std::size_t{3} * in_image.width);
    return scratch_row;
  }
};

}  // namespace snellen::detail
