// The geometry of fitting an image to a network, and of mapping boxes back.
#pragma once

#include <algorithm>
#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/image/landmarks.hpp"

namespace snellen::detail {

/// `source` with its longest side brought to `max_side`; 0 keeps its size. No side becomes 0.
constexpr Size fit_size(Size source, int max_side, bool enlarge) {
  const std::int64_t longest = std::max(source.width, source.height);
  if (max_side <= 0 || longest <= 0 || (longest <= max_side && !enlarge)) return source;
  const auto fit = [&](std::int64_t side) {
    const std::int64_t whole = side * max_side / longest;
    // Halves go to the even side, as with YOLOv5's round().
    const bool up = 2 * (side * max_side % longest) + whole % 2 > longest;
    return std::max(1, static_cast<int>(whole) + (up ? 1 : 0));
  };
  return {fit(source.width), fit(source.height)};
}

/// An image of size `source` becomes `resized`, and lies at (left, top) within `padded`.
struct Letterbox {
  Size resized;
  Size padded;
  int left = 0;
  int top = 0;
  Size source;
  /// Whether boxes map by the exact inverse of the resize and the padding. Otherwise they follow YOLOv5's
  /// scale_boxes: one gain for both axes, and the padding that it implies, not rounded.
  bool is_exact = false;

  /// From the padded image's pixels to the source's, clipped to the source.
  /// Out of line, or -ffast-math would round it differently for each caller.
  [[gnu::noinline]] Box to_source(Box box) const {
    const auto x = [&](float position) { return get_x_axis().invert_and_clip(position, source.width); };
    const auto y = [&](float position) { return get_y_axis().invert_and_clip(position, source.height); };
    return {x(box.x1), y(box.y1), x(box.x2), y(box.y2)};
  }

  /// Not clipped.
  Point point_to_source(Point point) const {
    return {get_x_axis().invert(point.x), get_y_axis().invert(point.y)};
  }

  Box from_source(Box box) const {
    const Axis x = get_x_axis();
    const Axis y = get_y_axis();
    return {x.apply(box.x1), y.apply(box.y1), x.apply(box.x2), y.apply(box.y2)};
  }

 private:
  struct Axis {
    float gain;
    float padding;

    float apply(float position) const { return position * gain + padding; }
    float invert(float position) const { return (position - padding) / gain; }
    float invert_and_clip(float position, int side) const {
      return std::clamp(invert(position), 0.0F, static_cast<float>(side));
    }
  };

  Axis get_axis(float offset, float resized_side, float padded_side, float source_side) const {
    if (is_exact || resized == source) return {resized_side / source_side, offset};
    const float gain = static_cast<float>(std::max(resized.width, resized.height)) /
                       static_cast<float>(std::max(source.width, source.height));
    return {gain, (padded_side - source_side * gain) / 2};
  }
  Axis get_x_axis() const { return get_axis(left, resized.width, padded.width, source.width); }
  Axis get_y_axis() const { return get_axis(top, resized.height, padded.height, source.height); }
};

/// Centred, with the odd pixel of padding right and below.
constexpr Letterbox letterbox(Size source, Size resized, int multiple) {
  const Size padded{round_up(resized.width, multiple), round_up(resized.height, multiple)};
  return {resized, padded, (padded.width - resized.width) / 2, (padded.height - resized.height) / 2, source};
}

}  // namespace snellen::detail
