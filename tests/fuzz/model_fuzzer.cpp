// Any bytes as a model file: described, copied as calibration would, loaded, and run.
#include <vector>

#include "fuzz/fuzzer.hpp"
#include "snellen/calibrator.hpp"
#include "support/synthetic_models.hpp"
#include "support/test_image.hpp"

namespace snellen::test {
namespace {

void repair_model(std::uint8_t* data, std::size_t size) {
  repair_checksum(reinterpret_cast<char*>(data), size);
}

void check_score(const FaceScorer& scorer, const ImageView& face) {
  const Result<float> score = scorer.score(face);
  require(score ? *score >= 0 && *score <= 1 : score.error().code == ErrorCode::bad_model,
          "a score is from 0 to 1");
}

void check_detections(const Detector& detector, const ImageView& photo, int scales) {
  DetectOptions options{0.1F, 0.45F, scales, {}, false, 100, 20};
  if (!detector.check(options)) options.scales = 0;
  // A model may ask for its images to be enlarged, up to the network's limit.
  if (const auto bytes = detector.scratch_bytes(photo, options); !bytes || *bytes > (2U << 20U))
    options.max_side = 0;
  const Result<Detections> found = detector.detect(photo, options);
  require(static_cast<bool>(found), "a detector that loads runs");
  for (const Detection& detection : found->boxes) {
    const Box& box = detection.box;
    require(box.x1 >= 0 && box.x1 <= box.x2 && box.x2 <= photo.size().width && box.y1 >= 0 &&
                box.y1 <= box.y2 && box.y2 <= photo.size().height,
            "a box is inside the image");
    require(detection.confidence > options.confidence && detection.confidence <= 1,
            "a confidence is from the threshold to 1");
    require(detection.label >= 0 && detection.label < static_cast<int>(detector.class_names().size()),
            "a label has a name");
  }
  require(found->landmarks.size() == found->boxes.size(), "each box has an entry in landmarks");
  for (const std::optional<Landmarks>& landmarks : found->landmarks) {
    for (const Point point : landmarks.value_or(Landmarks{}))
      require(detail::is_finite(point.x) && detail::is_finite(point.y), "a landmark is finite");
  }
}

void load_and_run(const std::uint8_t* data, std::size_t size) {
  const auto file = detail::ModelFile::open(data, size);
  if (!file) return;
  const auto copy = detail::write_calibrated_copy(file->get_gguf(), {{"conv1", {detail::ChannelRange{}}}});
  require(copy && detail::ModelFile::open(copy->data(), copy->size()), "a calibrated copy can be read");
  const bool described = static_cast<bool>(inspect_model(data, size));

  // The file's own bytes make the choices, so that a finding is one plain model file.
  static const std::vector<Isa> isas = available_isas();
  static const TestImage test_image = make_noise_image({24, 16});
  const std::uint32_t choice = detail::crc32(data, size);
  const LoadOptions options{static_cast<Precision>(choice % 3), isas[choice / 3 % isas.size()]};
  const auto scorer = FaceScorer::from_memory(data, size, options);
  const auto detector = Detector::from_memory(data, size, options);
  require(described || !detector, "a detector that loads can be described");
  if (scorer) check_score(*scorer, test_image.view());
  if (detector) check_detections(*detector, test_image.view(), 3 + static_cast<int>(choice / 64 % 3));
}

}  // namespace
}  // namespace snellen::test

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  return snellen::test::mutate(data, size, max_size, seed, snellen::test::repair_model);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  snellen::test::load_and_run(data, size);
  return 0;
}
