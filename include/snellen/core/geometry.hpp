// Sizes, rectangles and boxes.
#pragma once

#include <algorithm>
#include <cstddef>

namespace snellen {

struct Size {
  int width = 0;
  int height = 0;

  constexpr std::ptrdiff_t area() const noexcept { return std::ptrdiff_t{width} * height; }
  friend constexpr bool operator==(Size a, Size b) { return a.width == b.width && a.height == b.height; }
  friend constexpr bool operator!=(Size a, Size b) { return !(a == b); }
};

/// Integer pixel coordinates.
struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  constexpr int right() const { return x + width; }
  constexpr int bottom() const { return y + height; }
  constexpr Size size() const { return {width, height}; }
};

/// The top left and bottom right corners, in fractional pixels.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;

  constexpr float width() const { return x2 - x1; }
  constexpr float height() const { return y2 - y1; }
  constexpr float area() const { return width() * height(); }
};

namespace detail {

template <class T>
constexpr T ceil_div(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return ceil_div(value, step) * step;
}

constexpr Rect to_rect(Size size) {
  return {0, 0, size.width, size.height};
}

constexpr Rect intersect(Rect a, Rect b) {
  const int x = std::max(a.x, b.x);
  const int y = std::max(a.y, b.y);
  return {x, y, std::max(0, std::min(a.right(), b.right()) - x),
          std::max(0, std::min(a.bottom(), b.bottom()) - y)};
}

}  // namespace detail
}  // namespace snellen
