// A detector's results.
#pragma once

#include <optional>
#include <vector>

#include "snellen/core/geometry.hpp"
#include "snellen/image/landmarks.hpp"
#include "snellen/types/detect_options.hpp"

namespace snellen {

struct Detection {
  Box box;  ///< In the pixels of the image that was given.
  float confidence = 0;
  int label = 0;  ///< An index into the model's class names.
};

struct Detections {
  std::vector<Detection> boxes;  ///< In descending confidence.
  int scales = 0;
  bool candidates_capped = false;
  bool detections_capped = false;
  /// One entry for each box, set for a face if the model has landmarks. They are not clipped to the image.
  std::vector<std::optional<Landmarks>> landmarks{};
};

}  // namespace snellen
