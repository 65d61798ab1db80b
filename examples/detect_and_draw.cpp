// Lists what is in a photo, and writes the photo with its boxes to standard output as a PPM file.
//
//   detect_and_draw weights/ra-yolo-nano.gguf samples/photos/collins.jpg > boxes.ppm
#include <algorithm>
#include <cstdio>
#include <snellen/snellen.hpp>

static int fail(const char* subject, const snellen::Error& error) {
  std::fprintf(stderr, "%s: %s\n", subject, error.message.c_str());
  return 1;
}

/// Boxes are clipped to the image, so this stays inside it.
static void draw_outline(snellen::Image& image, const snellen::Box& box) {
  constexpr std::uint8_t kGreen[] = {0, 255, 0};
  for (int y = static_cast<int>(box.y1); y < static_cast<int>(box.y2); ++y) {
    for (int x = static_cast<int>(box.x1); x < static_cast<int>(box.x2); ++x) {
      if (std::min({x - box.x1, box.x2 - x - 1, y - box.y1, box.y2 - y - 1}) < 2)
        // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): a decoded image has pixels.
        std::copy_n(kGreen, 3, image.data() + y * image.stride() + 3 * x);
    }
  }
}

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: detect_and_draw MODEL IMAGE > OUT.ppm\n", stderr);
    return 2;
  }
  const auto detector = snellen::Detector::load(argv[1]);
  if (!detector) return fail(argv[1], detector.error());
  auto photo = snellen::load_image(argv[2]);
  if (!photo) return fail(argv[2], photo.error());
  const auto found = detector->detect(*photo);
  if (!found) return fail(argv[2], found.error());

  for (const snellen::Detection& detection : found->boxes) {
    std::fprintf(stderr, "%s %.2f\n", detector->class_names()[detection.label].c_str(), detection.confidence);
    draw_outline(*photo, detection.box);
  }
  std::printf("P6\n%d %d\n255\n", photo->size().width, photo->size().height);
  std::fwrite(photo->data(), photo->stride(), photo->size().height, stdout);
  return std::fflush(stdout) != 0 || std::ferror(stdout) != 0 ? 1 : 0;
}
