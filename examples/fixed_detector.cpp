// A detector as firmware would hold it: three scales only, with its weights in the binary and its scratch
// memory in a static array. It needs no stb_image and no file system. Frames come on standard input.
//
//   ffmpeg -i clip.mp4 -s 640x360 -pix_fmt rgb24 -f rawvideo - | fixed_detector
#include <cstdint>
#include <cstdio>
#include <snellen/embedded/nano.hpp>  // From snellen_embed_model(), in CMakeLists.txt.
#include <snellen/snellen.hpp>

constexpr snellen::Size kSize{640, 360};

static std::uint8_t pixels[kSize.area() * 3];
static std::uint8_t arena[9 << 20];  // scratch_bytes() gives the required size, as does the error.

static int fail(const snellen::Error& error) {
  std::fprintf(stderr, "%s\n", error.message.c_str());
  return 1;
}

int main() {
  using snellen::embedded::nano;
  const auto detector = snellen::BasicDetector<3>::from_memory(nano.data(), nano.size());
  if (!detector) return fail(detector.error());

  const snellen::ImageView frame(pixels, kSize, snellen::PixelFormat::rgb);
  snellen::Workspace workspace(arena, sizeof arena);
  snellen::Detections found;
  for (int number = 0; std::fread(pixels, sizeof pixels, 1, stdin) == 1; ++number) {
    if (const auto status = detector->detect(frame, {}, workspace, found); !status)
      return fail(status.error());
    for (const snellen::Detection& detection : found.boxes) {
      const snellen::Box& box = detection.box;
      std::printf("%d %s %.3f %.1f %.1f %.1f %.1f\n", number,
                  detector->class_names()[detection.label].c_str(), detection.confidence, box.x1, box.y1,
                  box.x2, box.y2);
    }
  }
}
