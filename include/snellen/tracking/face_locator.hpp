// Finds this frame's faces for a fraction of a whole detection: it searches a few windows for new faces, and
// follows each known face in a small window of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "snellen/tracking/search_scheduler.hpp"
#include "snellen/tracking/track_state.hpp"
#include "snellen/tracking/window_detector.hpp"

namespace snellen::detail {

class FaceLocator {
 public:
  /// @param search_times  As for SearchScheduler.
  FaceLocator(WindowDetector detector, double* search_times, double search_period, float strong_confidence)
      : detector_(std::move(detector)),
        scheduler_(search_times, detector_.get_unit_side(), search_period),
        strong_confidence_(strong_confidence) {}

  /// Compares the frame with the one before, and moves `tracks` to their predicted positions.
  void begin_frame(const FrameContext& frame, std::optional<int> min_face_size, Span<TrackState> tracks) {
    const Size size = frame.image.size();
    const Box bounds = to_box(to_rect(size));
    const Thumbnail previous = thumbnail_;
    thumbnail_.sample(frame.image);
    const bool is_first = frame_size_ == Size{};
    const FrameMotion motion =
        is_first ? FrameMotion{} : GlobalMotionEstimator(previous, thumbnail_).estimate();
    has_searched_ = false;
    is_new_size_ = size != frame_size_;
    for (TrackState& track : tracks) {
      if (!track.is_active) continue;
      if (is_new_size_) {
        track.rescale({bounds.x2 / static_cast<float>(frame_size_.width),
                       bounds.y2 / static_cast<float>(frame_size_.height)});
      }
      track.predict(frame.step, {motion.shift.x * bounds.x2, motion.shift.y * bounds.y2});
      track.is_after_cut = track.is_after_cut || motion.is_cut;
      const Point centre = track.motion.position;
      track.is_outside = centre.x < 0 || centre.y < 0 || centre.x > bounds.x2 || centre.y > bounds.y2;
    }
    if (is_new_size_) {
      frame_size_ = size;
      // Smaller faces start no track, so a much higher resolution than theirs would be wasted.
      const ObjectSizes resolved = detector_.get_object_sizes();
      first_scale_ = std::min(select_first_scale(size, resolved, min_face_size),
                              1.25 * resolved.min / min_face_size.value_or(kDefaultMinFaceSize));
      scheduler_.reset(size, first_scale_, resolved.max, thumbnail_);
    }
    scheduler_.record_changes(thumbnail_, frame.time);
  }

  /// The next frame is searched whole, as the first is.
  void reset() { frame_size_ = {}; }

  /// Whether this frame is the first of its size, and so is searched whole.
  bool is_new_size() const { return is_new_size_; }

  /// Whether search() has run the detector on this frame.
  bool has_searched() const { return has_searched_; }

  void invalidate(const Box& box, double time) { scheduler_.invalidate(box, time); }

  const WindowDetector& get_detector() const { return detector_; }

  Status search(const FrameContext& frame, ObservationList& observations) {
    // A window costs about this much beyond its pixels.
    const double overhead_area = 3.0 * detector_.get_unit_side() * detector_.get_unit_side();
    for (double budget = scheduler_.get_area_budget(frame.step); budget > 0 || is_new_size_;) {
      const std::optional<Window> window = scheduler_.take_due_window(frame.time);
      if (!window) break;
      has_searched_ = true;
      budget -= static_cast<double>(window->input_size.area()) + overhead_area;
      if (Status status = detector_.detect(frame, {&*window, 1}, observations); !status) return status;
    }
    return {};
  }

  /// A narrow window usually suffices. After a miss, or for a lost face, one of twice the side follows. In a
  /// crowd the tracks take turns, so that following costs at most about half of a whole detection.
  Status follow(const FrameContext& frame, Span<TrackState> tracks, ObservationList& observations) const {
    const double unit_area = 1.0 * detector_.get_unit_side() * detector_.get_unit_side();
    const double frame_units =
        static_cast<double>(frame_size_.area()) * first_scale_ * first_scale_ / unit_area;
    const double budget =
        std::max(kMinFollowBudget, frame_units / 4) * std::max(1.0, frame.step / kNominalStepSeconds);
    for (const int units : {1, 2}) {
      std::array<Window, std::size_t{SearchScheduler::kTileOverlaps} * SearchScheduler::kTileOverlaps>
          windows;
      std::size_t count = 0;
      for (int spent = 0; spent < budget;) {
        TrackState* const track = find_stalest(tracks, units, frame.time);
        if (track == nullptr) break;
        track->followed_units = units;
        const std::optional<Window> window = make_face_window(*track, units);
        if (!window || is_observed(*track, observations)) continue;
        spent += units * units;
        windows[count++] = *window;
        if (static_cast<int>(count) < WindowDetector::get_max_window_count(units)) continue;
        if (Status status = detector_.detect(frame, {windows.data(), std::exchange(count, 0)}, observations);
            !status)
          return status;
      }
      if (Status status = detector_.detect(frame, {windows.data(), count}, observations); !status)
        return status;
    }
    return {};
  }

 private:
  static constexpr double kMinFollowBudget = 16;  ///< In windows of the unit side.
  static constexpr double kNominalStepSeconds = 0.1;

  /// A square whose input has `units` unit sides; nothing if the face is predicted far outside the frame.
  std::optional<Window> make_face_window(const TrackState& track, int units) const {
    constexpr float kSidesPerUnit = 1.75F;
    const Point centre = track.motion.position;
    const float side = kSidesPerUnit * static_cast<float>(units) * track.side;
    const Box square{centre.x - side / 2, centre.y - side / 2, centre.x + side / 2, centre.y + side / 2};
    if (!(clip_box(square, frame_size_).area() > square.area() / 16)) return std::nullopt;
    const int length = std::max(2, static_cast<int>(std::min<float>(side, kMaxImageSide)));
    Window window =
        make_window(frame_size_, centre, {length, length}, 1.0 * units * detector_.get_unit_side() / length);
    // A detector that knows close-ups can take a whole small window for a face.
    window.max_face_side = 2 * track.side;
    return window;
  }

  bool is_observed(const TrackState& track, const ObservationList& observations) const {
    const Span<Observation> items = observations.get_items();
    return std::any_of(items.begin(), items.end(), [&](const Observation& each) {
      return compute_iou(each.box, track.latest.box) > 0.3F &&
             track.compute_match_cost(each, each.confidence > strong_confidence_);
    });
  }

  /// Of the tracks that are due for a window of `units`, the one that has waited longest. One that has been
  /// lost for a while is tried less often.
  static TrackState* find_stalest(Span<TrackState> tracks, int units, double time) {
    constexpr double kMaxRetrySeconds = 0.15;
    TrackState* stalest = nullptr;
    for (TrackState& track : tracks) {
      const bool is_due =
          track.is_lost ? units == 2 && track.followed_units == 0 : track.followed_units == units - 1;
      const double retry_seconds = std::min(kMaxRetrySeconds, (track.follow_time - track.match_time) / 2);
      if (!track.is_active || !is_due || time - track.follow_time < retry_seconds) continue;
      if (stalest == nullptr || track.follow_time < stalest->follow_time) stalest = &track;
    }
    return stalest;
  }

  WindowDetector detector_;
  SearchScheduler scheduler_;
  float strong_confidence_;
  Thumbnail thumbnail_{};
  Size frame_size_;
  double first_scale_ = 1;
  bool is_new_size_ = false;
  bool has_searched_ = false;
};

}  // namespace snellen::detail
