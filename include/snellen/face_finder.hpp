// Finds the faces in a photo, and aligns and scores each.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "snellen/detector.hpp"
#include "snellen/face.hpp"
#include "snellen/face_assessor.hpp"
#include "snellen/face_scorer.hpp"
#include "snellen/nets/landmark_refiner.hpp"

namespace snellen {

struct Faces {
  std::vector<Face> faces;  ///< The most confident first.
  int scales = 0;
  bool candidates_capped = false;
  bool detections_capped = false;
};

/// Immutable once made, so any number of threads may share one. `Scales` is BasicDetector's.
template <int Scales>
class BasicFaceFinder {
 public:
  /// Loads both model files with `options`.
  /// @return The finder, or an error of Detector::load, FaceScorer::load or from_models().
  static Result<BasicFaceFinder> load(const std::string& detector_path, const std::string& scorer_path,
                                      const LoadOptions& options = {}) {
    auto detector = BasicDetector<Scales>::load(detector_path, options);
    if (!detector) return Error{detector.error().code, "the detector: " + detector.error().message};
    auto scorer = FaceScorer::load(scorer_path, options);
    if (!scorer) return Error{scorer.error().code, "the scorer: " + scorer.error().message};
    return from_models(*std::move(detector), *std::move(scorer));
  }

  /// @return A finder of these models, or `unsupported` unless `detector` has a class named face, Face or
  /// FACE.
  static Result<BasicFaceFinder> from_models(BasicDetector<Scales> detector, FaceScorer scorer) {
    const std::optional<int> label = detector.runner_.get_settings().face_label;
    if (!label) return Error{ErrorCode::unsupported, "the detector has no class called face"};
    return BasicFaceFinder(std::move(detector), std::move(scorer), *label);
  }

  /// @return A finder that shares this one's models and names defects by `thresholds`, or the error of
  /// `thresholds.check()`.
  Result<BasicFaceFinder> with_thresholds(const DefectThresholds& thresholds) const {
    if (Status status = thresholds.check(); !status) return status.error();
    BasicFaceFinder finder = *this;
    finder.assessor_.thresholds = thresholds;
    return finder;
  }

  const BasicDetector<Scales>& detector() const { return detector_; }
  const FaceScorer& scorer() const { return assessor_.scorer; }
  const DefectThresholds& thresholds() const { return assessor_.thresholds; }

  /// Runs locate(), then assess().
  /// @param found  Receives the result; its capacity is reused. It has no faces after an error.
  /// @return Success, or an error of Detector::detect or FaceScorer::score.
  Status find(const ImageView& image, const DetectOptions& options, Workspace& workspace,
              Faces& found) const {
    found.faces.clear();
    // The memory for both networks, whatever faces there are: a later image of this size then cannot need
    // more, and a buffer that is too small reports the whole requirement.
    const auto sizes = plan_memory(image, options, workspace.threads().count);
    if (!sizes) return sizes.error();
    if (const auto lease = workspace.acquire_memory(sizes->total, sizes->dense); !lease) return lease.error();

    Status status = locate(image, options, workspace, found);
    if (status) status = assess(image, found.faces.data(), found.faces.size(), workspace);
    if (!status) found.faces.clear();
    return status;
  }

  /// As above, with a temporary workspace.
  Result<Faces> find(const ImageView& image, const DetectOptions& options = {}) const {
    Workspace workspace;
    Faces found;
    if (Status status = find(image, options, workspace, found); !status) return status.error();
    return found;
  }

  /// Detects the faces in `image`, and sets only their boxes, confidences and landmarks. Boxes of other
  /// classes neither suppress a face nor count towards a cap, and `options.classes` is not used.
  /// @param found  Receives the result; its capacity is reused. It has no faces after an error.
  /// @return Success, or an error of Detector::detect.
  Status locate(const ImageView& image, const DetectOptions& options, Workspace& workspace,
                Faces& found) const {
    found.faces.clear();
    const auto plan = plan_detection(image, options, workspace.threads().count);
    const auto lease = plan
                           ? workspace.acquire_memory(plan->detection.total_bytes, plan->detection.nms_offset)
                           : plan.error();
    if (!lease) return lease.error();
    if (Status status = detail::try_reserve(found.faces, options.max_detections); !status) return status;
    const float weak_confidence = plan->max_redetection_count > 0 ? kWeakConfidence : 1;
    const detail::KeptBoxes kept =
        get_runner().run(plan->detection, image, options, {{&label_, 1}, weak_confidence}, lease->get(),
                         workspace.threads(), workspace.get_observer());
    const bool is_capped =
        select_faces(*plan, kept, image, options, lease->get(), workspace.threads(), found.faces);
    found.scales = kept.scales;
    found.candidates_capped = kept.candidates_capped;
    found.detections_capped = kept.detections_capped || is_capped;
    return {};
  }

  /// Sets the quality, the attributes and the defects of `count` faces, whose boxes and landmarks are in the
  /// coordinates of `image`. A face is aligned by its landmarks, and without usable ones is scored on
  /// face_crop(). Each thread takes whole faces.
  /// @return Success, or an error of FaceScorer::score.
  Status assess(const ImageView& image, Face* faces, std::size_t count, Workspace& workspace) const {
    return assessor_.assess(image, faces, count, workspace);
  }

  /// @return The size of buffer that a Workspace needs for find() on `thread_count` threads, whatever faces
  /// the image holds, or the error that find() would give.
  Result<std::size_t> scratch_bytes(const ImageView& image, const DetectOptions& options = {},
                                    int thread_count = 1) const {
    const auto sizes = plan_memory(image, options, thread_count);
    if (!sizes) return sizes.error();
    return sizes->total;
  }

 private:
  friend class FaceTracker;

  /// A small face between this and the threshold is detected again at a higher resolution.
  static constexpr float kWeakConfidence = 0.1F;

  struct Plan {
    detail::DetectionPlan detection;
    std::optional<detail::LandmarkRefiner<Scales>>
        refiner{};  ///< It reuses the memory before the detection's results.
    int max_redetection_count = 0;
  };

  /// The arguments of Workspace::acquire_memory.
  struct MemorySizes {
    std::size_t total;
    std::size_t dense;
  };

  BasicFaceFinder(BasicDetector<Scales> detector, FaceScorer scorer, int label)
      : detector_(std::move(detector)), assessor_(std::move(scorer)), label_(label) {}

  const detail::DetectionRunner<Scales>& get_runner() const { return detector_.runner_; }

  Result<Plan> plan_detection(const ImageView& image, const DetectOptions& options, int thread_count) const {
    // Nested and empty boxes are dropped after NMS, so NMS must not stop at `max_detections`.
    constexpr int kMinKeptCount = 30000;
    const int max_kept_count =
        std::min(std::max(options.max_detections, kMinKeptCount), options.max_candidates);
    std::optional<detail::LandmarkRefiner<Scales>> refiner;
    if (detector_.has_landmarks()) {
      const auto made = detail::LandmarkRefiner<Scales>::make(get_runner(), thread_count);
      if (!made) return made.error();
      refiner = *made;
    }
    const auto detection = get_runner().plan(image, options, max_kept_count, thread_count,
                                             refiner ? refiner->get_scratch_bytes() : 0);
    if (!detection) return detection.error();
    // A redetection costs as much as about 32,768 pixels of the first level, so they add at most two thirds.
    const auto redetection_count = static_cast<int>(detection->pyramid.levels[0].size.area() / 49152);
    return Plan{*detection, refiner,
                refiner && get_runner().get_settings().object_sizes ? redetection_count : 0};
  }

  Result<MemorySizes> plan_memory(const ImageView& image, const DetectOptions& options,
                                  int thread_count) const {
    const auto plan = plan_detection(image, options, thread_count);
    if (!plan) return plan.error();
    const auto assessor_bytes = assessor_.get_scratch_bytes(image, thread_count);
    if (!assessor_bytes) return assessor_bytes.error();
    return MemorySizes{std::max(plan->detection.total_bytes, *assessor_bytes), plan->detection.nms_offset};
  }

  /// Whether `box` is large enough to matter, and near the smallest size that the model resolves. The size of
  /// a box that the image's edge cuts is unknown, and its window would be partly padding.
  bool is_near_min_size(const Box& box, const Plan& plan, Size image_size,
                        const DetectOptions& options) const {
    constexpr float kMinSizeRatio = 0.7F;  // The box of such a face is often a third too small.
    if (box.x1 <= 0 || box.y1 <= 0 || box.x2 >= static_cast<float>(image_size.width) ||
        box.y2 >= static_cast<float>(image_size.height))
      return false;
    const float min_side = get_runner().get_settings().object_sizes.value_or(detail::ObjectSizes{}).min;
    const float side = detail::get_longer_side(box);
    const float input_side = side * static_cast<float>(plan.detection.pyramid.levels[0].size.width) /
                             static_cast<float>(image_size.width);
    const auto min_face_size =
        static_cast<float>(options.min_face_size.value_or(detail::kDefaultMinFaceSize));
    return input_side >= kMinSizeRatio * min_side && input_side <= 2.5F * min_side &&
           (options.max_side || side >= kMinSizeRatio * min_face_size);
  }

  /// Detects a weak, marginal or tilted face again in its own window, and updates `face`.
  /// @return Whether the face is kept.
  bool confirm_face(const Plan& plan, const ImageView& image, const DetectOptions& options,
                    std::uint8_t* memory, const Threads& threads, Face& face) const {
    constexpr float kMargin = 0.1F;
    const float model_threshold = get_runner().get_settings().confidences[label_];
    const float threshold = options.confidence.value_or(model_threshold);
    const bool is_weak = face.confidence <= threshold;
    if (!plan.refiner || !face.landmarks) return !is_weak;
    // The window rejects more true faces if they are small, so it confirms a narrower range of those.
    const bool is_small = detail::get_longer_side(face.box) < detail::kDefaultMinFaceSize;
    const bool is_marginal =
        !options.confidence && face.confidence <= threshold + (is_small ? kMargin : 2 * kMargin);
    // Refining a tilted face that is too small to recognise, or probably false, is not worth the time.
    const bool needs_rotation = face.confidence > model_threshold && !is_small &&
                                detail::is_tilted(face.box, *face.landmarks, image.size());
    if (!is_weak && !is_marginal && !needs_rotation) return true;

    const detail::LandmarkEstimate estimate =
        plan.refiner->refine(image, face.box, *face.landmarks, memory, threads);
    if (estimate.confidence > 0) face.landmarks = estimate.landmarks;
    if (estimate.confidence > 0 && is_near_min_size(face.box, plan, image.size(), options))
      face.box = detail::clip_box(estimate.box, image.size());
    if (!is_weak) return !is_marginal || estimate.confidence > threshold;
    face.confidence = estimate.confidence;
    // A weak box that only a sideways window confirms is nearly always false.
    constexpr float kMaxWeakRoll = 0.785F;
    return face.confidence > threshold + kMargin &&
           std::abs(detail::compute_roll(*face.landmarks)) < kMaxWeakRoll;
  }

  /// A box that lay wholly in the padding has been clipped to nothing. An ear or an eye can be detected as a
  /// face, and its box is too small for its IoU to pass the NMS threshold.
  static bool is_distinct(const Box& box, const std::vector<Face>& faces) {
    return box.width() > 0 && box.height() > 0 &&
           std::none_of(faces.begin(), faces.end(),
                        [&](const Face& other) { return detail::are_nested(box, other.box); });
  }

  /// @return Whether `options.max_detections` dropped a face.
  bool select_faces(const Plan& plan, const detail::KeptBoxes& kept, const ImageView& image,
                    const DetectOptions& options, std::uint8_t* memory, const Threads& threads,
                    std::vector<Face>& faces) const {
    const float threshold = options.confidence.value_or(get_runner().get_settings().confidences[label_]);
    int redetection_count = 0;
    for (const detail::Candidate& candidate : kept.boxes) {
      Face face{candidate.box, candidate.confidence, 0, kept.get_landmarks(candidate)};
      const bool is_weak = face.confidence <= threshold;
      if (is_weak && redetection_count == plan.max_redetection_count) break;
      if (is_weak && !is_near_min_size(face.box, plan, image.size(), options)) continue;
      if (!is_distinct(face.box, faces)) continue;
      redetection_count += is_weak ? 1 : 0;
      if (!confirm_face(plan, image, options, memory, threads, face)) continue;
      if (!is_distinct(face.box, faces)) continue;  // Its box may have changed.
      if (faces.size() == static_cast<std::size_t>(options.max_detections)) return true;
      const auto is_more_confident = [](const Face& a, const Face& b) { return a.confidence > b.confidence; };
      faces.insert(std::upper_bound(faces.begin(), faces.end(), face, is_more_confident), face);
    }
    return false;
  }

  BasicDetector<Scales> detector_;
  detail::FaceAssessor assessor_;
  int label_;
};

/// Chooses the scale count for each image.
using FaceFinder = BasicFaceFinder<0>;

}  // namespace snellen
