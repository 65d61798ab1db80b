// A door camera: raw NV12 frames on standard input, and each visitor's best aligned face as a PPM file in the
// current directory. The weights are in the binary.
//
//   ffmpeg -i clip.mp4 -s 1280x720 -r 15 -pix_fmt nv12 -f rawvideo - | door_camera 1280 720 15
#include <charconv>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <snellen/embedded/dfqa.hpp>  // From snellen_embed_model(), in CMakeLists.txt.
#include <snellen/embedded/pico.hpp>
#include <snellen/snellen.hpp>
#include <string>
#include <vector>

static int fail(const std::string& message, int status = 1) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return status;
}

static bool write_shots(const snellen::FaceTracker& tracker) {
  for (const snellen::BestShot& shot : tracker.get_shots()) {
    const std::string name = "face-" + std::to_string(shot.track_id) + ".ppm";
    const snellen::Size size = shot.crop.size();
    std::ofstream file(name, std::ios::binary);
    file << "P6\n" << size.width << ' ' << size.height << "\n255\n";
    if (!file.write(reinterpret_cast<const char*>(shot.crop.plane(0).data), 3 * size.area()).flush())
      return false;
    std::printf("%s frame %lld quality %.2f\n", name.c_str(), static_cast<long long>(shot.best.index),
                shot.face.quality);
  }
  return std::fflush(stdout) == 0;
}

int main(int argc, char** argv) {
  const auto parse_argument = [&](int index) {
    int value = 0;
    if (argc == 4) std::from_chars(argv[index], argv[index] + std::strlen(argv[index]), value);
    return value;
  };
  const snellen::Size size{parse_argument(1), parse_argument(2)};
  const double frame_rate = parse_argument(3);
  const auto is_valid_side = [](int side) { return side > 0 && side <= 4096 && side % 2 == 0; };
  if (!is_valid_side(size.width) || !is_valid_side(size.height) || frame_rate <= 0)
    return fail("usage: door_camera WIDTH HEIGHT FRAME_RATE < FRAMES, with even sides up to 4096", 2);

  using snellen::embedded::dfqa, snellen::embedded::pico;
  const auto detector = snellen::Detector::from_memory(pico.data(), pico.size());
  const auto scorer = snellen::FaceScorer::from_memory(dfqa.data(), dfqa.size());
  if (!detector || !scorer) return fail(detector.error().message + scorer.error().message);
  const auto finder = snellen::FaceFinder::from_models(*detector, *scorer);
  auto tracker = finder ? snellen::FaceTracker::create(*finder) : finder.error();
  if (!tracker) return fail(tracker.error().message);

  std::vector<std::uint8_t> pixels(size.area() * 3 / 2);
  const snellen::ImageView frame(pixels.data(), size, snellen::PixelFormat::nv12);
  std::size_t byte_count = 0;
  for (long long index = 0;
       (byte_count = std::fread(pixels.data(), 1, pixels.size(), stdin)) == pixels.size(); ++index) {
    if (const auto status = tracker->update(frame, static_cast<double>(index) / frame_rate); !status)
      return fail(status.error().message);
    if (!write_shots(*tracker)) return fail("cannot write a crop");
  }
  tracker->flush();
  if (!write_shots(*tracker)) return fail("cannot write a crop");
  return byte_count == 0 ? 0 : fail("the last frame is truncated: are the width and height right?");
}
