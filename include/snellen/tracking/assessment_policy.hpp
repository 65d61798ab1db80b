// Decides when a tracked face is worth scoring again.
#pragma once

#include <algorithm>
#include <cmath>

#include "snellen/tracking/track_state.hpp"

namespace snellen::detail {

/// A track's latest assessment.
struct Assessment {
  double time = 0;
  float quality = 0;
  float side = 0;
  float confidence = 0;
  Appearance appearance;

  /// How far the quality may have risen since, going by the change in size, confidence and appearance.
  float estimate_max_gain(const TrackState& track) const {
    // Quality rises steeply with size while the face is smaller than the crop.
    constexpr float kSaturationSide = kAlignedFaceSide;
    const float growth = std::log(std::min(track.side, kSaturationSide) / std::min(side, kSaturationSide));
    const float change = std::sqrt(std::max(0.0F, appearance.compute_distance(track.latest.appearance)));
    return 0.4F * growth + 0.25F * change + 0.5F * std::max(0.0F, track.latest.confidence - confidence);
  }

  /// @param quality_to_beat  The best shot's; over 1 if no better one is needed.
  /// @return Positive if the face is due for scoring; higher is more urgent.
  float compute_priority(const TrackState& track, float quality_to_beat, double now) const {
    constexpr float kTolerance = 0.03F;
    constexpr double kMinIntervalSeconds = 0.06;
    // Keeps the reported defects current. It is under 1, so that rounding skips no frame at 1 Hz.
    constexpr double kRefreshSeconds = 0.999;
    const double elapsed = now - time;
    if (elapsed < kMinIntervalSeconds) return 0;
    const float excess = quality + estimate_max_gain(track) - quality_to_beat - kTolerance;
    return std::max(excess, 0.0F) + (elapsed >= kRefreshSeconds ? 0.01F * static_cast<float>(elapsed) : 0);
  }
};

}  // namespace snellen::detail
