// The five facial landmarks.
#pragma once

#include <array>

namespace snellen {

/// A position in the coordinates of Box: pixel (0, 0) covers [0, 1) x [0, 1).
struct Point {
  float x = 0;
  float y = 0;
};

/// The two eyes, the nose tip and the two mouth corners. In each pair, the point on the left of the upright
/// image comes first.
using Landmarks = std::array<Point, 5>;

}  // namespace snellen
