// Addresses the samples of one row of a view, which after a rotation is a row or a column of its frame.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "snellen/image/view.hpp"

namespace snellen::detail {

/// The frame's pixels from (x, y), rightwards or downwards.
struct FrameLine {
  std::ptrdiff_t x, y;
  bool is_column;
};

/// The line of row `y` of `view`. After one or two quarter turns, it holds the row in reverse.
inline FrameLine get_frame_line(const ImageView& view, int y) {
  const Rect window = view.window();
  switch (view.quarter_turns()) {
    case 1:
      return {window.x + y, window.y, true};
    case 2:
      return {window.x, window.bottom() - 1 - y, false};
    case 3:
      return {window.right() - 1 - y, window.y, true};
    default:
      return {window.x, window.y + y, false};
  }
}

struct StridedSamples {
  const std::uint8_t* data;
  std::ptrdiff_t step;
};

inline StridedSamples locate_samples(FrameLine line, Plane plane, std::ptrdiff_t pixel_stride) {
  return {plane.data + line.y * plane.stride + line.x * pixel_stride,
          line.is_column ? plane.stride : pixel_stride};
}

/// The U and the V samples: one for each pair of pixels, or for each pixel in a column of yuyv.
[[gnu::noinline]] inline std::array<StridedSamples, 2> locate_chroma(FrameLine line, const ImageView& view) {
  const auto offset_by = [](StridedSamples samples, int bytes) {
    return StridedSamples{samples.data + bytes, samples.step};
  };
  line.x /= 2;
  if (view.format() == PixelFormat::yuyv) {
    const StridedSamples pairs = locate_samples(line, view.plane(0), 4);
    return {offset_by(pairs, 1), offset_by(pairs, 3)};
  }
  line.y /= 2;
  if (view.format() == PixelFormat::i420) {
    return {locate_samples(line, view.plane(1), view.chroma_pixel_stride()),
            locate_samples(line, view.plane(2), view.chroma_pixel_stride())};
  }
  const StridedSamples pairs = locate_samples(line, view.plane(1), 2);
  if (view.format() == PixelFormat::nv21) return {offset_by(pairs, 1), pairs};
  return {pairs, offset_by(pairs, 1)};
}

}  // namespace snellen::detail
