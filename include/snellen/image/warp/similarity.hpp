// A similarity transform: rotation, uniform scaling and translation.
#pragma once

#include <cmath>

namespace snellen::detail {

struct Vector2 {
  double x = 0;
  double y = 0;
};

/// (x, y) maps to (a x - b y + tx, b x + a y + ty).
struct Similarity {
  double a = 1;
  double b = 0;
  double tx = 0;
  double ty = 0;

  Vector2 apply(double x, double y) const { return {a * x - b * y + tx, b * x + a * y + ty}; }
  double get_scale() const { return std::sqrt(a * a + b * b); }
};

}  // namespace snellen::detail
