// What `detect` and `faces` report for one image, and `track` for one track.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snellen/snellen.hpp"

namespace snellen::cli {

struct FaceAssessment {
  float quality = 0;
  FaceAttributes attributes;
  Defects defects;
};

struct DetectedObject {
  Box box;
  float confidence = 0;
  int class_index = 0;
  std::string class_name;
  std::optional<Landmarks> landmarks;
  std::optional<FaceAssessment> assessment;
  std::string crop_path;  ///< Empty if no crop was written.
};

struct ImageResult {
  Size size;
  int scale_count = 0;
  bool candidates_capped = false;
  bool detections_capped = false;
  std::vector<DetectedObject> objects;  ///< In descending order of confidence.
};

struct TrackResult {
  std::int64_t id = 0;
  FrameStamp first;
  FrameStamp last;
  FrameStamp best;
  ShotReason reason{};
  DetectedObject face;  ///< In the best frame.
};

inline DetectedObject make_face_object(const Face& face) {
  return {face.box, face.confidence, 0,
          "face",   face.landmarks,  FaceAssessment{face.quality, face.attributes, face.defects},
          {}};
}

}  // namespace snellen::cli
