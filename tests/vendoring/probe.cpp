// Runs both networks at the precision named in the first argument, and prints the results exactly.
#include <fstream>
#include <iostream>
#include <snellen/snellen.hpp>
#include <sstream>

template <class Model>
static Model load(const char* path, snellen::Precision precision) {
  std::ostringstream stream;
  stream << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string bytes = stream.str();
  auto model = Model::from_memory(bytes.data(), bytes.size(), {precision});
  if (model) return *std::move(model);
  std::cerr << model.error().message;
  std::exit(1);
}

int main(int /*argc*/, char** argv) {
  auto precision = snellen::Precision::fp32;
  for (const auto other : {snellen::Precision::accurate, snellen::Precision::fast}) {
    if (std::string(argv[1]) == to_string(other)) precision = other;
  }
  static std::uint8_t pixels[128 * 128 * 3];
  std::cin.read(reinterpret_cast<char*>(pixels), sizeof pixels);
  const snellen::ImageView image(pixels, {128, 128}, snellen::PixelFormat::rgb);

  const auto scorer = load<snellen::FaceScorer>(argv[2], precision);
  const auto score = scorer.score(image);
  const auto detections = load<snellen::BasicDetector<3>>(argv[3], precision).detect(image, {1e-4F});
  if (!score || !detections) return 1;
  std::cout << to_string(scorer.isa()) << '\n' << std::hexfloat << *score << '\n';
  for (const auto& detection : detections->boxes)
    std::cout << detection.confidence << ' ' << detection.box.x1 << '\n';
}
