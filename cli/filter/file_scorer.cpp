#include "filter/file_scorer.hpp"

#include <format>
#include <random>
#include <utility>

#include "codecs/read_image.hpp"
#include "errors.hpp"
#include "faces/photo_faces.hpp"
#include "models.hpp"

namespace snellen::cli {
namespace {

Digest compute_model_digest(const ModelSource& model) {
  if (model.path.empty()) return compute_digest(model.embedded_bytes);
  const Result<Digest> digest = compute_file_digest(model.path);
  // A pipe cannot be read twice, so its scores are never reused.
  return digest ? *digest : std::random_device()();
}

Digest compute_settings_digest(const Options& options) {
  const bool detects = options.filter.detect;
  std::string settings =
      std::format("{} {} {}", kVersion, to_string(options.load.precision),
                  compute_model_digest(get_scorer_source(detects ? options.quality_model : options.model)));
  if (detects) {
    const DetectOptions& detect = options.detect;
    settings += std::format(" {} {} {} {} {} {} {} {} {} {}",
                            compute_model_digest(get_primary_source(options, Task::faces)),
                            options.quarter_turns, detect.confidence.value_or(-1), detect.iou, detect.scales,
                            detect.max_side.value_or(-1), detect.min_face_size.value_or(-1),
                            detect.overview.value_or(-1), detect.max_candidates, detect.max_detections);
  }
  return compute_digest(settings);
}

}  // namespace

FileScorer::FileScorer(const Options& options)
    : options_(options),
      models_(options.filter.detect ? Models(load_finder(options)) : Models(load_scorer(options))),
      settings_digest_(compute_settings_digest(options)) {}

Result<Score> FileScorer::score_file(const std::string& path, Workspace& workspace) const {
  if (const auto* finder = std::get_if<FaceFinder>(&models_)) {
    const Result<PhotoFaces> photo =
        find_photo_faces(path, *finder, options_, {.largest_face_only = true}, workspace);
    if (!photo) return photo.error();
    return photo->found.faces.empty() ? Score() : Score(photo->found.faces[0].quality);
  }
  const Result<Image> image = read_image(path, options_.limits);
  if (!image) return image.error();
  const Result<float> score = std::get<FaceScorer>(models_).score(*image, workspace);
  if (!score) return score.error();
  return Score(*score);
}

Result<std::string> FileScorer::encode_crop(const std::string& path, Workspace& workspace) const {
  Result<PhotoFaces> photo = find_photo_faces(path, std::get<FaceFinder>(models_), options_,
                                              {.largest_face_only = true, .needs_crops = true}, workspace);
  if (!photo) return photo.error();
  if (photo->encoded_crops.empty()) return make_io_error("the face that was scored is no longer found");
  return std::move(photo->encoded_crops[0]);
}

}  // namespace snellen::cli
