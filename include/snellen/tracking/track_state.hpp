// One track's position and appearance, and the cost of continuing it with an observation.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "snellen/tracking/motion_filter.hpp"
#include "snellen/tracking/window_detector.hpp"

namespace snellen::detail {

struct TrackState {
  bool is_active = false;
  bool is_confirmed = false;  ///< Until then it may be a false detection, and is not reported.
  bool is_lost = false;       ///< The last attempt to detect it failed.
  bool is_after_cut = false;
  bool is_outside = false;  ///< Its predicted centre is outside the frame.
  bool is_matched = false;  ///< In this frame.
  int followed_units = 0;   ///< The size of the widest window about it in this frame, or 0.
  int strong_match_count = 0;
  double match_time = 0;
  double follow_time = 0;
  float side = 0;           ///< The box's longer side, smoothed.
  float volatility = 0.1F;  ///< The mean appearance distance between successive observations.
  MotionFilter motion;
  Observation latest;  ///< Its box and landmarks move with the prediction.
  /// From frames in which no other face overlapped this one.
  Appearance recent_appearance;
  Appearance best_appearance;

  void start(const Observation& observation, double time) {
    *this = {};
    is_active = is_matched = true;
    strong_match_count = 1;
    match_time = follow_time = time;
    side = get_longer_side(observation.box);
    motion.position = get_centre(observation.box);
    latest = observation;
    recent_appearance = best_appearance = observation.appearance;
  }

  /// @param camera_shift  In pixels. The filter's velocity is then relative to the scene.
  void predict(double step, Point camera_shift) {
    constexpr double kMaxExtrapolationSeconds = 1;
    const Point before = motion.position;
    motion.predict(static_cast<float>(std::min(step, kMaxExtrapolationSeconds)));
    motion.position = {motion.position.x + camera_shift.x, motion.position.y + camera_shift.y};
    transform_latest({1, 1}, {motion.position.x - before.x, motion.position.y - before.y});
    is_matched = false;
    followed_units = 0;
  }

  /// For a change of the frame's size by `factor`.
  void rescale(Point factor) {
    motion.position = {motion.position.x * factor.x, motion.position.y * factor.y};
    motion.velocity = {motion.velocity.x * factor.x, motion.velocity.y * factor.y};
    side *= std::sqrt(factor.x * factor.y);
    transform_latest(factor, {});
  }

  /// @param is_overlapped  Whether another track's face may cover part of this one.
  void correct(const Observation& observation, double time, bool is_strong, bool is_overlapped) {
    const bool is_reliable = is_strong && !is_overlapped;
    if (is_after_cut) {
      motion = {};
      motion.position = get_centre(observation.box);
    }
    motion.correct(get_centre(observation.box), is_overlapped ? 0.3F : 0.1F);
    side += (is_reliable ? 0.6F : 0.2F) * (get_longer_side(observation.box) - side);
    volatility += 0.4F * (latest.appearance.compute_distance(observation.appearance) - volatility);
    latest = observation;
    if (is_reliable) recent_appearance = observation.appearance;
    if (is_strong) strong_match_count = std::min(strong_match_count + 1, 100);
    match_time = follow_time = time;
    is_matched = true;
    is_lost = is_after_cut = false;
  }

  float compute_appearance_distance(const Observation& observation) const {
    return std::min(recent_appearance.compute_distance(observation.appearance),
                    best_appearance.compute_distance(observation.appearance));
  }

  /// The less the position supports a match, the closer the appearance must be.
  /// @return Nothing if `observation` cannot be this face.
  std::optional<float> compute_match_cost(const Observation& observation, bool is_strong) const {
    const Point centre = get_centre(observation.box);
    const float distance = std::hypot(centre.x - motion.position.x, centre.y - motion.position.y) / side;
    const float size_change = std::abs(std::log(get_longer_side(observation.box) / side));
    const float gate = 0.5F + 2 * std::min(motion.get_deviation(), 1.5F);
    const float max_distance = is_strong ? gate + 3 : std::min(gate, 0.8F);
    if (size_change > (is_strong ? 0.8F : 0.5F) || (distance > max_distance && !(is_after_cut && is_strong)))
      return std::nullopt;
    // A head that is turning looks different in every frame.
    float max_appearance_distance = is_lost ? kMaxRecoveredDistance + std::min(volatility, 0.15F)
                                            : kMaxContinuedDistance + 3 * volatility;
    if (is_after_cut || (is_lost && is_outside) || distance > gate)
      max_appearance_distance = kMaxJumpedDistance;
    const float appearance_distance = compute_appearance_distance(observation);
    if (appearance_distance > max_appearance_distance) return std::nullopt;
    return std::min(distance / gate, 2.0F) + size_change + 4 * appearance_distance + (is_lost ? 0.2F : 0) +
           (is_confirmed ? 0 : 0.5F);
  }

 private:
  static constexpr float kMaxContinuedDistance = 0.35F;
  static constexpr float kMaxRecoveredDistance = 0.35F;
  static constexpr float kMaxJumpedDistance = 0.17F;

  void transform_latest(Point factor, Point offset) {
    Box& box = latest.box;
    box = {box.x1 * factor.x + offset.x, box.y1 * factor.y + offset.y, box.x2 * factor.x + offset.x,
           box.y2 * factor.y + offset.y};
    for (Point& point : latest.landmarks)
      point = {point.x * factor.x + offset.x, point.y * factor.y + offset.y};
  }
};

/// Whether another track's box, visible or predicted, covers a tenth of `box`.
inline bool is_overlapped(const Box& box, const TrackState& owner, Span<TrackState> tracks) {
  return std::any_of(tracks.begin(), tracks.end(), [&](const TrackState& other) {
    return other.is_active && other.is_confirmed && !other.is_after_cut && &other != &owner &&
           compute_intersection_area(box, other.latest.box) > 0.1F * box.area();
  });
}

}  // namespace snellen::detail
