// A face crop's quality by region, and its attributes.
#pragma once

#include <array>
#include <optional>

namespace snellen {

struct CropAttributes {
  float yaw = 0;        ///< Degrees; positive if the nose points to the image's right.
  float pitch = 0;      ///< Degrees; positive if the face looks down.
  float occlusion = 0;  ///< The occluded share of the face, 0 to 1.
};

struct QualityMap {
  float score = 0;                           ///< The mean of the cells, clamped to [0, 1].
  int side = 0;                              ///< 9, or 7 for heads without padding.
  std::array<float, 81> cells{};             ///< side * side values, in row-major order.
  std::optional<CropAttributes> attributes;  ///< Set if the model has the attribute layer.
};

}  // namespace snellen
