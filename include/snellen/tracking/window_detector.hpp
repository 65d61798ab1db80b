// Detects the faces in windows of a frame, and collects them without duplicates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "snellen/image/resize.hpp"
#include "snellen/nets/landmark_refiner.hpp"
#include "snellen/postprocess/box_metrics.hpp"
#include "snellen/tracking/appearance.hpp"
#include "snellen/tracking/search_scheduler.hpp"

namespace snellen::detail {

/// A face in one frame, in its coordinates.
struct Observation {
  Box box;
  float confidence;
  Landmarks landmarks;
  Appearance appearance;
  float input_side;  ///< The box's longer side in the network's input, which bounds the landmarks' precision.
  bool is_assigned;
};

/// The observations of one frame, in the caller's array.
class ObservationList {
 public:
  ObservationList(Observation* items, int capacity) : items_(items), capacity_(capacity) {}

  Span<Observation> get_items() const { return {items_, static_cast<std::size_t>(count_)}; }
  void clear() { count_ = 0; }

  /// Of two nested boxes it keeps the more confident, and when full, the largest boxes.
  void add(const Observation& observation) {
    Observation* end = items_ + count_;
    const auto is_nested = [&](const Observation& other) { return are_nested(observation.box, other.box); };
    if (std::any_of(items_, end, [&](const Observation& other) {
          return is_nested(other) && other.confidence >= observation.confidence;
        }))
      return;
    end = std::remove_if(items_, end, is_nested);
    count_ = static_cast<int>(end - items_);
    if (count_ < capacity_) {
      items_[count_++] = observation;
      return;
    }
    Observation& smallest = *std::min_element(
        items_, end, [](const Observation& a, const Observation& b) { return a.box.area() < b.box.area(); });
    if (smallest.box.area() < observation.box.area()) smallest = observation;
  }

 private:
  Observation* items_;
  int capacity_;
  int count_ = 0;
};

/// What one update works on.
struct FrameContext {
  const ImageView& image;
  double time;                 ///< Strictly increasing, unlike the caller's timestamps.
  double step;                 ///< Since the frame before.
  Span<std::uint8_t> scratch;  ///< 64-byte aligned.
  const Threads& threads;
};

class WindowDetector {
 public:
  /// The model has landmarks and object sizes.
  WindowDetector(DetectionRunner<0> runner, float min_confidence) : runner_(std::move(runner)) {
    options_.confidence = min_confidence;
    options_.max_side = options_.overview = 0;
    options_.max_candidates = kMaxCandidateCount;
  }

  ObjectSizes get_object_sizes() const { return runner_.get_settings().object_sizes.value_or(ObjectSizes{}); }

  /// The side of the smallest input, of which every other is a multiple: four of the smallest faces.
  int get_unit_side() const {
    return std::clamp(round_up(static_cast<int>(4 * get_object_sizes().min), 64), 64, 256);
  }

  /// For any window of a frame in any format.
  Result<std::size_t> get_scratch_bytes(Span<const ImageView> largest_frames, int thread_count) const {
    const int unit = get_unit_side();
    const auto refiner = LandmarkRefiner<0>::make(runner_, thread_count);
    if (!refiner) return refiner.error();
    std::size_t max_bytes = refiner->get_scratch_bytes();
    for (int height = unit; height <= get_max_input_side(); height += unit) {
      for (int width = unit; width <= get_max_input_side(); width += unit) {
        const ImageView input(largest_frames[0].plane(0).data, {width, height}, PixelFormat::rgb);
        const auto plan = runner_.plan(input, options_, kMaxCandidateCount, thread_count);
        if (!plan) return plan.error();
        max_bytes = std::max(max_bytes, plan->total_bytes);
      }
    }
    for (const ImageView& frame : largest_frames) {
      for (const int side : {1, get_max_input_side()})
        max_bytes = std::max(max_bytes, *get_resize_scratch_bytes(frame, {side, side}));
    }
    // The margin covers an input whose tiles are larger than those of every size above.
    return get_pixel_bytes() + max_bytes + max_bytes / 4;
  }

  /// How many windows of `units` unit sides one call of detect() takes.
  static int get_max_window_count(int units) {
    return (SearchScheduler::kTileOverlaps / units) * (SearchScheduler::kTileOverlaps / units);
  }

  /// Adds the faces in `windows` to `observations`, except those that their window cuts. The windows run as
  /// one mosaic, since the time of a small input goes mostly to reading the weights.
  Status detect(const FrameContext& frame, Span<const Window> windows, ObservationList& observations) const {
    if (windows.empty()) return {};
    const Mosaic mosaic(windows, get_max_input_side());
    const ImageBuffer input{frame.scratch.begin(), mosaic.size};
    std::uint8_t* const scratch = frame.scratch.begin() + get_pixel_bytes();
    const std::size_t scratch_size = frame.scratch.size() - get_pixel_bytes();
    if (windows.size() > 1) std::memset(input.data, kBackgroundGrey, 3 * input.size.area());
    for (std::size_t i = 0; i < windows.size(); ++i) {
      Status status =
          resize_image(frame.image.region(windows[i].rect), input.region(mosaic.get_cell(i, windows[i])),
                       Filter::antialiased, scratch, scratch_size);
      if (!status) return status;
    }
    const auto plan = runner_.plan(input.view(), options_, kMaxCandidateCount, frame.threads.count);
    if (!plan) return plan.error();
    if (plan->total_bytes > scratch_size) return make_out_of_memory_error();
    const int label = runner_.get_settings().face_label.value_or(0);
    const KeptBoxes kept =
        runner_.run(*plan, input.view(), options_, {{&label, 1}}, scratch, frame.threads, nullptr);
    for (const Candidate& face : kept.boxes) {
      const std::size_t index = mosaic.find_index(get_centre(face.box));
      if (index >= windows.size()) continue;
      const std::optional<Observation> observation =
          make_observation(face, kept.landmarks[face.landmarks_index], input,
                           mosaic.get_cell(index, windows[index]), windows[index].rect, frame.image.size());
      if (observation && get_longer_side(observation->box) <= windows[index].max_face_side)
        observations.add(*observation);
    }
    return {};
  }

  /// Whether refine() would see no more detail than the detection of `observation` did.
  static bool is_precise(const Observation& observation, Size frame_size) {
    const float max_useful_side = std::min(LandmarkRefiner<0>::kFaceSide, get_longer_side(observation.box));
    return observation.input_side >= 0.75F * max_useful_side &&
           !is_tilted(observation.box, observation.landmarks, frame_size);
  }

  /// The landmarks of `observation`, from a detection at a size and a rotation that make them precise.
  Result<LandmarkEstimate> refine(const FrameContext& frame, const Observation& observation) const {
    const auto refiner = LandmarkRefiner<0>::make(runner_, frame.threads.count);
    if (!refiner) return refiner.error();
    return refiner->refine(frame.image, observation.box, observation.landmarks, frame.scratch.begin(),
                           frame.threads);
  }

 private:
  static constexpr int kMaxCandidateCount = 2048;
  static constexpr int kBackgroundGrey = 114;

  /// A grid of equal cells, in row-major order.
  struct Mosaic {
    Size cell_size;
    int column_count = 1;
    Size size;

    Mosaic(Span<const Window> windows, int max_side) {
      for (const Window& window : windows) {
        cell_size = {std::clamp(window.input_size.width, cell_size.width, max_side),
                     std::clamp(window.input_size.height, cell_size.height, max_side)};
      }
      const auto count = static_cast<int>(windows.size());
      const int row_count = ceil_div(count, max_side / cell_size.width);
      column_count = ceil_div(count, row_count);
      size = {column_count * cell_size.width, row_count * cell_size.height};
    }

    Rect get_cell(std::size_t index, const Window& window) const {
      return {static_cast<int>(index) % column_count * cell_size.width,
              static_cast<int>(index) / column_count * cell_size.height,
              std::min(window.input_size.width, cell_size.width),
              std::min(window.input_size.height, cell_size.height)};
    }

    std::size_t find_index(Point point) const {
      return static_cast<int>(point.y) / cell_size.height * column_count +
             std::min(static_cast<int>(point.x) / cell_size.width, column_count - 1);
    }
  };

  int get_max_input_side() const { return SearchScheduler::kTileOverlaps * get_unit_side(); }
  std::size_t get_pixel_bytes() const { return std::size_t{3} * get_max_input_side() * get_max_input_side(); }

  /// @param cell  The part of `input` that shows `window` of the frame.
  /// @return Nothing if the face touches an edge of the window that is not an edge of the frame.
  static std::optional<Observation> make_observation(const Candidate& face, const Landmarks& landmarks,
                                                     const ImageBuffer& input, Rect cell, Rect window,
                                                     Size frame_size) {
    constexpr float kMargin = 1.5F;
    const Box from = to_box(cell);
    const Box to = to_box(window);
    if ((window.x > 0 && face.box.x1 < from.x1 + kMargin) ||
        (window.y > 0 && face.box.y1 < from.y1 + kMargin) ||
        (window.right() < frame_size.width && face.box.x2 > from.x2 - kMargin) ||
        (window.bottom() < frame_size.height && face.box.y2 > from.y2 - kMargin))
      return std::nullopt;
    const auto to_frame = [&](float x, float y) {
      return Point{to.x1 + (x - from.x1) * to.width() / from.width(),
                   to.y1 + (y - from.y1) * to.height() / from.height()};
    };
    const Point top_left = to_frame(face.box.x1, face.box.y1);
    const Point bottom_right = to_frame(face.box.x2, face.box.y2);
    Observation observation{clip_box({top_left.x, top_left.y, bottom_right.x, bottom_right.y}, frame_size),
                            face.confidence,
                            landmarks,
                            {},
                            get_longer_side(face.box),
                            false};
    for (Point& point : observation.landmarks) point = to_frame(point.x, point.y);
    const Box in_cell{face.box.x1 - from.x1, face.box.y1 - from.y1, face.box.x2 - from.x1,
                      face.box.y2 - from.y1};
    // The input is already reduced, and so far cheaper to read than the frame.
    if (observation.box.width() < 1 || observation.box.height() < 1 ||
        !observation.appearance.extract(input.view().region(cell), in_cell))
      return std::nullopt;
    return observation;
  }

  DetectionRunner<0> runner_;
  DetectOptions options_;
};

}  // namespace snellen::detail
