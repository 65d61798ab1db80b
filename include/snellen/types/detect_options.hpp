// A detector's options.
#pragma once

#include <optional>
#include <vector>

namespace snellen {

struct DetectOptions {
  static constexpr int kMaxCap = 1 << 20;

  /// Boxes at or under it are dropped. If unset, the model's for each class.
  std::optional<float> confidence{};
  float iou = 0.45F;  ///< NMS drops a box whose IoU with a more confident one is higher.
  int scales = 0;     ///< 3, 4 or 5; 0 selects by the height after resizing.
  /// The first level's longest side; 0 keeps the image's size. It takes precedence over `min_face_size`.
  std::optional<int> max_side{};
  bool across_classes = false;  ///< Whether boxes of different classes suppress each other.
  int max_candidates = 30000;   ///< The most confident this many enter NMS.
  int max_detections = 1000;
  /// The last overview level's size: its shorter side, or its height for a model without `object_sizes`. If
  /// unset, the model decides; 0 runs the first level alone.
  std::optional<int> overview{};
  /// The longer side of the smallest object to find, in source pixels. It sets the resolution, and needs a
  /// model with `object_sizes`. If unset it is 32, and no image is reduced below the area of 640x480.
  std::optional<int> min_face_size{};
  /// The labels to keep. Other classes neither suppress a box nor count towards a cap. Empty keeps all.
  std::vector<int> classes{};
};

}  // namespace snellen
