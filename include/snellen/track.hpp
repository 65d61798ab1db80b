// A face tracker's results.
#pragma once

#include <cstdint>

#include "snellen/face.hpp"
#include "snellen/image/view.hpp"

namespace snellen {

struct Track {
  std::int64_t id = 0;  ///< From 1, and never reused.
  /// The box, the landmarks and the confidence are this frame's; where the face was not detected in it, they
  /// are predicted. The quality, the attributes and the defects are the latest assessment's.
  Face face;
  bool is_visible = false;  ///< False while the face is hidden or outside the frame.
  float best_quality = 0;
};

struct FrameStamp {
  std::int64_t index = 0;  ///< The count of frames that the tracker had accepted before this one.
  double seconds = 0;      ///< As given to FaceTracker::update().
};

enum class ShotReason { track_ended, target_quality, max_wait };

/// @return The enumerator's name.
constexpr const char* to_string(ShotReason reason) {
  if (reason == ShotReason::track_ended) return "track_ended";
  return reason == ShotReason::target_quality ? "target_quality" : "max_wait";
}

/// The best view of one track's face.
struct BestShot {
  std::int64_t track_id = 0;
  Face face;  ///< In the coordinates of the best frame.
  /// Aligned RGB, in the tracker's memory: valid until its next update() or flush().
  ImageView crop;
  FrameStamp first;
  FrameStamp last;  ///< The last frame in which the face was detected, before this delivery.
  FrameStamp best;
  ShotReason reason = ShotReason::track_ended;
};

}  // namespace snellen
