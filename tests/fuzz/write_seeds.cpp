// snellen_fuzz_seeds image|model DIRECTORY: writes the files that a fuzzer starts from.
#include <fstream>
#include <string>
#include <vector>

#include "support/synthetic_models.hpp"
#include "support/valid_images.hpp"

namespace snellen::test {
namespace {

std::vector<std::string> make_image_seeds() {
  std::vector<std::string> files = make_valid_images();
  files.insert(files.end(),
               {encode_exif(5, true), encode_exif(8, false), encode_big_endian(20, 4) + "ftypmif1....avif"});
  return files;
}

/// As narrow as can be, so that most of a file is structure, and so that it runs in milliseconds.
std::vector<std::string> make_model_seeds() {
  DfqaShape with_attributes{false, {0.5F, 0.5F}, 1, false, 0};
  with_attributes.has_attributes = true;
  ModelBuilder with_landmarks =
      make_yolo({2, 3, {}, {1, 2, 2, 2}, {0, 1, 1, 1}, 1, {}, 1, -1, 0, 4, "leaky_relu", true});
  with_landmarks.set("rayolo.object_sizes", std::vector<float>{4, 16});
  YoloShape format_1{3, 3, {}, {1, 2, 2, 2, 2}, {0, 2, 1, 1, 1}, 1, {5}, 2};
  format_1.format_version = 1;
  std::vector<std::string> files;
  for (ModelBuilder model : {make_dfqa(with_attributes), with_landmarks, make_dfqa({true, {1}, 0, true, 0}),
                             make_yolo({2, 5, {8, 20}, {1, 2, 2, 2, 2, 2}, {0, 1, 1, 1, 1, 1}, 1, {4, 6}, 1}),
                             make_yolo(format_1)}) {
    files.push_back(model.serialize());
    for (const auto& [name, conv] : model.convs) {
      std::vector<float> ranges;
      for (int channel = 0; channel < conv.output_count; ++channel)
        ranges.insert(ranges.end(), {-1, 4, 0.5F});
      model.set(detail::kCalibrationPrefix + name, ranges);
    }
    model.set("general.name", std::string("seed"));
    model.set("general.alignment", 32);
    model.use_f16 = true;
    files.push_back(model.serialize());
  }
  return files;
}

}  // namespace
}  // namespace snellen::test

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const bool images = std::string(arguments[1]) == "image";
  int number = 0;
  for (const std::string& file :
       images ? snellen::test::make_image_seeds() : snellen::test::make_model_seeds()) {
    std::ofstream out(std::string(arguments[2]) + "/seed-" + std::to_string(number++), std::ios::binary);
    if (!(out << file << std::flush)) return 1;
  }
}
