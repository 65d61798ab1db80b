// Sizes and overlaps of boxes.
#pragma once

#include <algorithm>

#include "snellen/core/geometry.hpp"
#include "snellen/image/landmarks.hpp"

namespace snellen::detail {

inline Box to_box(Rect rect) {
  return {static_cast<float>(rect.x), static_cast<float>(rect.y), static_cast<float>(rect.right()),
          static_cast<float>(rect.bottom())};
}

inline float get_longer_side(const Box& box) {
  return std::max(box.width(), box.height());
}

inline Point get_centre(const Box& box) {
  return {(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2};
}

inline float compute_intersection_area(const Box& a, const Box& b) {
  return std::max(0.0F, std::min(a.x2, b.x2) - std::max(a.x1, b.x1)) *
         std::max(0.0F, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
}

inline float compute_iou(const Box& a, const Box& b) {
  const float intersection = compute_intersection_area(a, b);
  return intersection > 0 ? intersection / (a.area() + b.area() - intersection) : 0;
}

/// Whether over 70% of the smaller box lies in the larger.
inline bool are_nested(const Box& a, const Box& b) {
  return compute_intersection_area(a, b) > 0.7F * std::min(a.area(), b.area());
}

inline Box clip_box(const Box& box, Size size) {
  const auto clip = [](float value, int side) { return std::clamp(value, 0.0F, static_cast<float>(side)); };
  return {clip(box.x1, size.width), clip(box.y1, size.height), clip(box.x2, size.width),
          clip(box.y2, size.height)};
}

}  // namespace snellen::detail
