// A detector's result, in a form that GoogleTest can compare and print.
#pragma once

#include <vector>

#include "snellen/detections.hpp"

namespace snellen::test {

inline std::vector<float> flatten_detections(const Detections& found) {
  std::vector<float> values;
  for (const Detection& detection : found.boxes) {
    const Box& box = detection.box;
    values.insert(values.end(), {box.x1, box.y1, box.x2, box.y2, detection.confidence,
                                 static_cast<float>(detection.label)});
  }
  return values;
}

}  // namespace snellen::test
