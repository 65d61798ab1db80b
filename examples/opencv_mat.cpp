// Scores a cv::Mat without copying it.
//
//   opencv_mat weights/dfqa.gguf samples/faces/hopper.jpg
#include <cstdio>
#include <opencv2/imgcodecs.hpp>
#include <snellen/snellen.hpp>

/// For 8-bit grey, BGR or BGRA. The row step comes along, so a part such as mat(rect) needs no copy either.
static snellen::ImageView make_view(const cv::Mat& mat) {
  using snellen::PixelFormat;
  CV_Assert(mat.type() == CV_8UC1 || mat.type() == CV_8UC3 || mat.type() == CV_8UC4);
  const PixelFormat colour = mat.channels() == 4 ? PixelFormat::bgra : PixelFormat::bgr;
  return {mat.data,
          {mat.cols, mat.rows},
          mat.channels() == 1 ? PixelFormat::grey : colour,
          static_cast<std::ptrdiff_t>(mat.step)};
}

static int fail(const char* subject, const std::string& message) {
  std::fprintf(stderr, "%s: %s\n", subject, message.c_str());
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: opencv_mat MODEL IMAGE\n", stderr);
    return 2;
  }
  const auto scorer = snellen::FaceScorer::load(argv[1]);
  if (!scorer) return fail(argv[1], scorer.error().message);
  const cv::Mat face = cv::imread(argv[2], cv::IMREAD_ANYCOLOR);
  if (face.empty()) return fail(argv[2], "OpenCV cannot read it");
  const auto score = scorer->score(make_view(face));
  if (!score) return fail(argv[2], score.error().message);
  std::printf("%.4f\n", *score);
}
