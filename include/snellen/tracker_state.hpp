// A face tracker's state, and the life cycle of its tracks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "snellen/face_assessor.hpp"
#include "snellen/shot_table.hpp"
#include "snellen/tracking/association.hpp"
#include "snellen/tracking/face_locator.hpp"

namespace snellen::detail {

/// The arrays whose sizes follow from the options.
struct TrackerArrays {
  Span<TrackState> tracks;
  Span<Track> reported;
  Span<Observation> observations;
  MatchCandidate* matches;
  double* search_times;
  ShotTable shots;

  TrackerArrays(BumpAllocator& allocator, const TrackOptions& options, int unit_side)
      : tracks(allocate_array<TrackState>(allocator, options.max_tracks)),
        reported(allocate_array<Track>(allocator, tracks.size())),
        observations(allocate_array<Observation>(allocator, 2 * tracks.size() + 32)),
        matches(allocator.allocate<MatchCandidate>(
            static_cast<std::ptrdiff_t>(tracks.size() * observations.size()))),
        search_times(allocator.allocate<double>(static_cast<std::ptrdiff_t>(
            SearchScheduler::get_max_tile_count(options.max_frame_side, unit_side)))),
        shots(allocator, options) {}
};

class TrackerState {
 public:
  /// @param scratch  64-byte aligned, and large enough for `detector` and for `assessor`.
  TrackerState(const WindowDetector& detector, FaceAssessor assessor, const TrackOptions& options,
               float confidence, const TrackerArrays& arrays, Span<std::uint8_t> scratch, Threads threads)
      : options_(options),
        confidence_(confidence),
        tracks_(arrays.tracks),
        reported_(arrays.reported),
        observations_(arrays.observations.begin(), static_cast<int>(arrays.observations.size())),
        matches_(arrays.matches),
        shots_(arrays.shots),
        locator_(detector, arrays.search_times, options.search_period_seconds, confidence),
        assessor_(std::move(assessor)),
        scratch_(scratch),
        workspace_(scratch.begin(), scratch.size(), std::move(threads)) {}

  Span<const Track> get_tracks() const { return {reported_.begin(), reported_count_}; }
  Span<const BestShot> get_shots() const { return shots_.get_delivered(); }
  bool is_over_capacity() const { return time_ < over_capacity_until_; }

  Status update(const ImageView& image, double seconds) {
    shots_.clear_delivered();
    if (Status status = check_frame(image, seconds); !status) return status;
    // Frames that share a timestamp still take turns in the search. The upper bound keeps the clock precise.
    const double step = previous_seconds_ && seconds > *previous_seconds_
                            ? std::clamp(seconds - *previous_seconds_, 1e-4, 1e5)
                            : 1.0 / 30;
    time_ += step;
    previous_seconds_ = seconds;
    stamp_ = {frame_count_++, seconds};
    const FrameContext frame{image, time_, step, scratch_, workspace_.threads()};
    locator_.begin_frame(frame, options_.min_face_size, tracks_);
    observations_.clear();
    Status status = locator_.search(frame, observations_);
    if (status) status = locator_.follow(frame, tracks_, observations_);
    if (!status) return status;

    associate(tracks_, observations_.get_items(), confidence_, time_, matches_);
    end_lost_tracks();
    start_tracks();
    status = assess_tracks(frame);
    report_tracks(image.size());
    return status;
  }

  void flush() {
    shots_.clear_delivered();
    for (std::size_t i = 0; i < tracks_.size(); ++i) end_track(i);
    reported_count_ = 0;
    previous_seconds_.reset();
    over_capacity_until_ = 0;
    locator_.reset();
  }

 private:
  /// How long a track that misses its face is still expected to find it again.
  static constexpr double kClaimSeconds = 0.3;

  Status check_frame(const ImageView& image, double seconds) const {
    if (Status status = image.check(); !status) return status;
    if (std::max(image.size().width, image.size().height) > options_.max_frame_side) {
      return make_error(ErrorCode::too_large,
                        {"frame size is ", describe(image.size()), "; expected at most ",
                         options_.max_frame_side, " pixels per side (max_frame_side)"});
    }
    if (!is_finite(static_cast<float>(seconds)))
      return make_error(ErrorCode::invalid_argument,
                        {"the timestamp is ", std::to_string(seconds), "; expected a finite value"});
    if (previous_seconds_ && seconds < *previous_seconds_) {
      return make_error(ErrorCode::invalid_argument,
                        {"the timestamp is ", std::to_string(seconds),
                         "; expected at least the previous frame's, ", std::to_string(*previous_seconds_)});
    }
    return {};
  }

  void end_track(std::size_t index) {
    TrackState& track = tracks_[index];
    if (!std::exchange(track.is_active, false)) return;
    if (track.is_confirmed) shots_.deliver(index, ShotReason::track_ended);
    locator_.invalidate(track.latest.box, time_);
  }

  void end_lost_tracks() {
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      TrackState& track = tracks_[i];
      if (!track.is_active) continue;
      if (track.is_matched) {
        shots_[i].shot.last = stamp_;
        continue;
      }
      if (track.followed_units > 0) {
        track.is_lost = true;
        track.follow_time = time_;
      }
      if (track.is_lost && (!track.is_confirmed || time_ - track.match_time > options_.lost_timeout_seconds))
        end_track(i);
    }
  }

  /// A box on a track's face is a duplicate, or that face after an abrupt change, as behind a hand.
  bool is_claimed(const Observation& observation) const {
    return std::any_of(tracks_.begin(), tracks_.end(), [&](const TrackState& track) {
      return track.is_active && !track.is_after_cut && time_ - track.match_time < kClaimSeconds &&
             compute_intersection_area(observation.box, track.latest.box) >
                 0.4F * std::min(observation.box.area(), track.latest.box.area());
    });
  }

  /// Whether `candidate` may be the face that a confirmed track has just missed.
  bool is_near_missed_track(const TrackState& candidate) const {
    return std::any_of(tracks_.begin(), tracks_.end(), [&](const TrackState& track) {
      const Point offset{track.motion.position.x - candidate.motion.position.x,
                         track.motion.position.y - candidate.motion.position.y};
      return track.is_active && track.is_confirmed && !track.is_matched &&
             time_ - track.match_time < kClaimSeconds && std::hypot(offset.x, offset.y) < 2 * track.side;
    });
  }

  /// The largest faces first, so that no track is evicted in the frame that starts it.
  void start_tracks() {
    constexpr float kEvictionRatio = 1.15F;  // Or faces of equal size would evict each other by turns.
    const float min_side = 0.8F * static_cast<float>(options_.min_face_size.value_or(kDefaultMinFaceSize));
    while (Observation* const observation = find_largest_unassigned()) {
      observation->is_assigned = true;
      const float side = get_longer_side(observation->box);
      if (side < min_side || is_claimed(*observation)) continue;
      const auto get_rank = [](const TrackState& track) { return track.is_active ? track.side : 0; };
      TrackState* const smallest = std::min_element(
          tracks_.begin(), tracks_.end(),
          [&](const TrackState& a, const TrackState& b) { return get_rank(a) < get_rank(b); });
      if (smallest->is_active) {
        // The excess faces are only seen again by the search.
        over_capacity_until_ = time_ + 1.5 * options_.search_period_seconds + 1e-5;
        locator_.invalidate(observation->box, time_);
        if (side <= kEvictionRatio * smallest->side) continue;
      }
      const auto index = static_cast<std::size_t>(smallest - tracks_.begin());
      end_track(index);
      smallest->start(*observation, time_);
      shots_.start(index, stamp_);
    }
  }

  Observation* find_largest_unassigned() const {
    Observation* largest = nullptr;
    for (Observation& each : observations_.get_items()) {
      if (each.is_assigned || each.confidence <= confidence_) continue;
      if (largest == nullptr || get_longer_side(each.box) > get_longer_side(largest->box)) largest = &each;
    }
    return largest;
  }

  float compute_priority(std::size_t index) {
    const TrackState& track = tracks_[index];
    const ShotTable::Slot& slot = shots_[index];
    if (!track.is_active || !track.is_matched || slot.latest_assessment.time == time_) return 0;
    if (!track.is_confirmed) return 1 + track.side;
    const bool can_improve = !slot.is_delivered && !is_overlapped(track.latest.box, track, tracks_);
    return slot.latest_assessment.compute_priority(track, can_improve ? slot.shot.face.quality : 2, time_);
  }

  /// Scoring is the dearest step, so a frame takes only its most urgent faces.
  Status assess_tracks(const FrameContext& frame) {
    const auto matched_count = std::count_if(tracks_.begin(), tracks_.end(), [](const TrackState& track) {
      return track.is_active && track.is_matched;
    });
    double budget = std::max(locator_.has_searched() ? 1.0 : 2.0, static_cast<double>(matched_count) / 4) *
                    std::max(1.0, 12 * frame.step - 0.01);
    if (locator_.is_new_size()) budget = static_cast<double>(tracks_.size());
    for (int count = 1; count <= budget; ++count) {
      std::size_t most_urgent = 0;
      float max_priority = 0;
      for (std::size_t i = 0; i < tracks_.size(); ++i) {
        if (const float priority = compute_priority(i); priority > max_priority) {
          max_priority = priority;
          most_urgent = i;
        }
      }
      if (max_priority == 0) break;
      if (Status status = assess_track(frame, most_urgent); !status) return status;
    }
    return {};
  }

  Status assess_track(const FrameContext& frame, std::size_t index) {
    constexpr int kConfirmingMatchCount = 3;
    TrackState& track = tracks_[index];
    ShotTable::Slot& slot = shots_[index];
    const Result<LandmarkEstimate> refined =
        track.is_confirmed && WindowDetector::is_precise(track.latest, frame.image.size())
            ? LandmarkEstimate{}
            : locator_.get_detector().refine(frame, track.latest);
    if (!refined) return refined.error();
    slot.latest_assessment = {time_, slot.latest_assessment.quality, track.side, track.latest.confidence,
                              track.latest.appearance};
    if (!track.is_confirmed) {
      // A second detection at another scale rejects most false detections at once.
      if (refined->confidence <= confidence_) {
        end_track(index);
        return {};
      }
      const bool is_certain = refined->confidence > (1 + 2 * confidence_) / 3 && !is_near_missed_track(track);
      if (!is_certain && track.strong_match_count < kConfirmingMatchCount) return {};
    }
    Face face{track.latest.box, track.latest.confidence, 0,
              refined->confidence > 0 ? refined->landmarks : track.latest.landmarks};
    if (Status status = assessor_.assess(frame.image, &face, 1, workspace_); !status) return status;
    slot.latest_face = face;
    slot.latest_assessment.quality = face.quality;
    // Where two faces overlap, the crop may show the other one.
    const bool is_eligible = !slot.has_shot || !is_overlapped(face.box, track, tracks_);
    if (is_eligible && shots_.offer(index, frame.image, face, stamp_))
      track.best_appearance = track.latest.appearance;
    if (!track.is_confirmed && slot.has_shot) {
      track.is_confirmed = true;
      slot.shot.track_id = ++track_count_;
    }
    return {};
  }

  void report_tracks(Size frame_size) {
    reported_count_ = 0;
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      const TrackState& track = tracks_[i];
      if (!track.is_active || !track.is_confirmed) continue;
      shots_.deliver_if_due(i, stamp_.seconds);
      const ShotTable::Slot& slot = shots_[i];
      Track report{slot.shot.track_id, slot.latest_face, !track.is_lost, slot.shot.face.quality};
      report.face.box = clip_box(track.latest.box, frame_size);
      report.face.confidence = track.latest.confidence;
      report.face.landmarks = track.latest.landmarks;
      // An insertion sort by id.
      std::size_t position = reported_count_++;
      for (; position > 0 && reported_[position - 1].id > report.id; --position)
        reported_[position] = reported_[position - 1];
      reported_[position] = report;
    }
  }

  TrackOptions options_;
  float confidence_;
  Span<TrackState> tracks_;
  Span<Track> reported_;
  std::size_t reported_count_ = 0;
  ObservationList observations_;
  MatchCandidate* matches_;
  ShotTable shots_;
  FaceLocator locator_;
  FaceAssessor assessor_;
  Span<std::uint8_t> scratch_;
  Workspace workspace_;
  std::optional<double> previous_seconds_;
  double time_ = 0;
  double over_capacity_until_ = 0;
  FrameStamp stamp_;
  std::int64_t frame_count_ = 0;
  std::int64_t track_count_ = 0;
};

}  // namespace snellen::detail
