// Scores the 128x128 RGB face on standard input with embedded weights, and prints the precision and thread
// count.
#include <cstdio>
#include <filesystem>
#include <snellen/embedded/dfqa.hpp>
#include <snellen/snellen.hpp>

int main() {
  static std::uint8_t pixels[128 * 128 * 3];
  using snellen::embedded::dfqa;
  const auto scorer = snellen::FaceScorer::from_memory(dfqa.data(), dfqa.size());
  if (!scorer || std::fread(pixels, sizeof pixels, 1, stdin) != 1) return 1;
  snellen::Workspace workspace(snellen::Threads{2});
  const auto score = scorer->score({pixels, {128, 128}, snellen::PixelFormat::rgb}, workspace);
  if (!score) return 1;
  // OpenMP keeps its threads, so they can be counted afterwards.
  const auto threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  std::printf("%f %s %td\n", *score, to_string(scorer->precision()), threads);
}
