#include "models.hpp"

#include <algorithm>
#include <format>
#include <future>
#include <snellen/embedded/detector.hpp>
#include <snellen/embedded/face_detector.hpp>
#include <snellen/embedded/scorer.hpp>
#include <utility>

#include "errors.hpp"
#include "output/text.hpp"

namespace snellen::cli {
namespace {

template <class Model>
Model load_model(const ModelSource& source, LoadOptions options) {
  options.isa = select_isa();
  return get_or_throw(source.path.empty() ? Model::from_memory(source.embedded_bytes.data(),
                                                               source.embedded_bytes.size(), options)
                                          : Model::load(source.path, options),
                      source.get_display_name());
}

Detector load_checked_detector(const ModelSource& source, const Options& options) {
  auto detector = load_model<Detector>(source, options.load);
  throw_if_error(detector.check(options.detect), source.get_display_name());
  return detector;
}

}  // namespace

ModelSource get_scorer_source(const std::string& path) {
  return {path, embedded::scorer, SNELLEN_SCORER_NAME};
}

ModelSource get_primary_source(const Options& options, Task task) {
  if (task == Task::score) return get_scorer_source(options.model);
  if (task == Task::detect) return {options.model, embedded::detector, SNELLEN_DETECTOR_NAME};
  return {options.model, embedded::face_detector, SNELLEN_FACE_DETECTOR_NAME};
}

Isa select_isa() {
  const Result<Isa> isa = default_isa();
  if (!isa) throw UsageError(isa.error().message);
  return *isa;
}

ModelInfo inspect_source(const ModelSource& source) {
  return get_or_throw(source.path.empty()
                          ? inspect_model(source.embedded_bytes.data(), source.embedded_bytes.size())
                          : inspect_model(source.path),
                      source.get_display_name());
}

FaceScorer load_scorer(const Options& options) {
  return load_model<FaceScorer>(get_scorer_source(options.model), options.load);
}

Detector load_detector(const Options& options) {
  return load_checked_detector(get_primary_source(options, Task::detect), options);
}

DetectOptions resolve_class_names(const Options& options, const Detector& detector) {
  DetectOptions detect = options.detect;
  const std::vector<std::string>& known_names = detector.class_names();
  for (const std::string& name : options.class_names) {
    const auto match = std::ranges::find(known_names, name);
    if (match == known_names.end()) {
      throw UsageError(std::format("--classes: the value is '{}'; expected one of: {}", name,
                                   join_words(known_names, ", ")));
    }
    detect.classes.push_back(static_cast<int>(match - known_names.begin()));
  }
  return detect;
}

FaceFinder load_finder(const Options& options) {
  const ModelSource source = get_primary_source(options, Task::faces);
  // Loading is most of the time for one small photo, so the two models load concurrently.
  const std::launch policy =
      options.thread_count > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  std::future<FaceScorer> scorer = std::async(
      policy, [&] { return load_model<FaceScorer>(get_scorer_source(options.quality_model), options.load); });
  Detector detector = load_checked_detector(source, options);
  const FaceFinder finder =
      get_or_throw(FaceFinder::from_models(std::move(detector), scorer.get()), source.get_display_name());
  return get_or_throw(finder.with_thresholds(options.thresholds), "the defect thresholds");
}

FaceTracker create_tracker(const Options& options, const FaceFinder& finder, Size frame_size,
                           const Threads& threads) {
  TrackOptions track = options.track;
  track.max_frame_side = std::max({track.max_frame_side, frame_size.width, frame_size.height});
  track.crop_size = options.crop_size;
  track.min_face_size = options.detect.min_face_size;
  track.confidence = options.detect.confidence;
  return get_or_throw(FaceTracker::create(finder, track, threads),
                      get_primary_source(options, Task::track).get_display_name());
}

}  // namespace snellen::cli
