#include "snellen/face_finder.hpp"

#include <gtest/gtest.h>

#include <tuple>

#include "support/loading.hpp"
#include "support/not_finite.hpp"
#include "support/synthetic_models.hpp"

namespace snellen::test {
namespace {

auto get_crop_tuple(const Box& face, Size image = {200, 100}) {
  const Rect rect = face_crop(face, image);
  return std::tuple(rect.x, rect.y, rect.width, rect.height);
}

TEST(FaceCrop, IsASquareAroundTheLongerSide) {
  EXPECT_EQ(get_crop_tuple({90, 30, 110, 70}), std::tuple(77, 27, 46, 46));
  EXPECT_EQ(get_crop_tuple({80, 40, 120, 60}), std::tuple(77, 27, 46, 46));
}

TEST(FaceCrop, MovesInwardsAtAnEdgeAndIsCutOnlyByASmallerImage) {
  EXPECT_EQ(get_crop_tuple({0, 0, 20, 40}), std::tuple(0, 0, 46, 46));
  EXPECT_EQ(get_crop_tuple({180, 60, 200, 100}), std::tuple(154, 54, 46, 46));
  EXPECT_EQ(get_crop_tuple({60, 0, 141, 100}), std::tuple(43, 0, 115, 100));
}

TEST(FaceCrop, LiesWithinTheImageWhateverTheBox) {
  const TestImage photo = Random(1).make_image({20, 10});
  const float infinity = make_infinity();
  for (const float a : {-infinity, -1e30F, -3.0F, 0.0F, 7.5F, 1e30F, infinity, make_nan()}) {
    for (const float b : {-5.0F, 7.5F, infinity}) {
      EXPECT_TRUE(photo.view().region(face_crop({a, b, b, a}, photo.size)).check()) << a << ' ' << b;
    }
  }
}

Result<FaceFinder> make_finder(const std::vector<std::string>& class_names) {
  ModelBuilder model = make_yolo({2, 5, {400, 800}, {8, 16, 16, 32, 32, 32}, {0, 1, 1, 1, 1, 1}, 1});
  model.set("rayolo.class_names", class_names);
  return FaceFinder::from_models(
      unwrap(load_model<Detector>(model.serialize())),
      unwrap(load_model<FaceScorer>(make_dfqa({false, {1}, 1, false, 4}).serialize())));
}

std::vector<std::array<float, 6>> flatten_faces(const std::vector<Face>& faces) {
  std::vector<std::array<float, 6>> all;
  all.reserve(faces.size());
  for (const Face& face : faces)
    all.push_back({face.box.x1, face.box.y1, face.box.x2, face.box.y2, face.confidence, face.quality});
  return all;
}

/// The share of the smaller box that lies in the larger.
float compute_containment(const Box& a, const Box& b) {
  const Box intersection{std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2),
                         std::min(a.y2, b.y2)};
  return std::max(0.0F, intersection.width()) * std::max(0.0F, intersection.height()) /
         std::min(a.width() * a.height(), b.width() * b.height());
}

class Finder : public testing::Test {
 protected:
  const FaceFinder finder = unwrap(make_finder({"person", "face"}));
  const TestImage photo = Random(1).make_image({100, 70});
  const DetectOptions options{0.15F};
};

TEST_F(Finder, GivesTheDetectorsUnnestedFacesWithTheScoresOfTheirCrops) {
  DetectOptions uncapped = options;
  uncapped.max_detections = 30000;
  const Detections all = unwrap(finder.detector().detect(photo.view(), uncapped));
  std::vector<Face> expected;
  int nested = 0;
  for (const Detection& each : all.boxes) {
    if (each.label == 0 || each.box.width() == 0 || each.box.height() == 0) continue;
    const auto contains_detection = [&](const Face& better) {
      return compute_containment(better.box, each.box) > 0.7F;
    };
    if (std::any_of(expected.begin(), expected.end(), contains_detection)) {
      ++nested;
      continue;
    }
    const ImageView face = photo.view().region(face_crop(each.box, photo.size));
    expected.push_back({each.box, each.confidence, unwrap(finder.scorer().score(face))});
  }
  ASSERT_GT(nested, 0);
  ASSERT_LT(expected.size(), all.boxes.size());
  ASSERT_NE(expected.front().quality, expected.back().quality);

  for (const int threads : {1, 3}) {
    Workspace workspace(Threads{threads});
    Faces found;
    ASSERT_TRUE(finder.find(photo.view(), options, workspace, found));
    EXPECT_EQ(flatten_faces(found.faces), flatten_faces(expected));
    EXPECT_EQ(found.scales, 3);
    EXPECT_FALSE(found.candidates_capped || found.detections_capped);
  }
}

TEST_F(Finder, OtherClassesNeitherSuppressFacesNorFillTheCap) {
  for (const std::vector<std::string>& names :
       {std::vector<std::string>{"person", "face"}, {"Face", "person"}}) {
    const FaceFinder each = unwrap(make_finder(names));
    DetectOptions strict{0.15F, 0.1F};
    std::vector<Face> expected = unwrap(each.find(photo.view(), strict)).faces;
    ASSERT_GT(expected.size(), 2U);
    strict.across_classes = true;
    for (const std::size_t cap : {expected.size(), std::size_t{2}}) {
      strict.max_detections = static_cast<int>(cap);
      const Faces found = unwrap(each.find(photo.view(), strict));
      EXPECT_EQ(found.detections_capped, cap < expected.size());
      expected.resize(cap);
      EXPECT_EQ(flatten_faces(found.faces), flatten_faces(expected));
    }
  }
}

TEST_F(Finder, APhotoWithNoFacesReservesTheMemoryForAnyOther) {
  Workspace workspace;
  Faces found;
  ASSERT_TRUE(finder.find(photo.view(), {1}, workspace, found));
  ASSERT_TRUE(found.faces.empty());
  const Face* const list = found.faces.data();
  const auto print_scratch_address = [&] {
    return testing::PrintToString(static_cast<const void*>(unwrap(workspace.acquire_memory(1)).get()));
  };
  const std::string scratch = print_scratch_address();
  ASSERT_TRUE(finder.find(photo.view(), options, workspace, found));
  ASSERT_FALSE(found.faces.empty());
  EXPECT_EQ(found.faces.data(), list);
  EXPECT_EQ(print_scratch_address(), scratch);
}

TEST_F(Finder, ScratchBytesCoverEveryCrop) {
  // With many threads and a small network input, scoring needs more than detecting.
  constexpr int kThreads = 64;
  const DetectOptions small{0.25F, 0.45F, 0, 16, false, 1};
  for (const Size size : {Size{1, 1}, {128, 128}, {128, 129}, {129, 128}, {700, 8}, {90, 400}, {400, 300}}) {
    const std::vector<std::uint8_t> pixels(4 * size.area());
    for (const PixelFormat format : {PixelFormat::rgb, PixelFormat::bgra, PixelFormat::nv12}) {
      const ImageView image(pixels.data(), size, format);
      const std::size_t planned_bytes = unwrap(finder.scratch_bytes(image, small, kThreads));
      for (int side = 1; side < 400; ++side) {
        const Box box{0, 0, static_cast<float>(side), static_cast<float>(side)};
        ASSERT_GE(planned_bytes,
                  kThreads * unwrap(finder.scorer().scratch_bytes(image.region(face_crop(box, size)))))
            << detail::describe(size) << ", a face of " << side;
      }
    }
  }
}

TEST_F(Finder, RunsInTheCallersOwnMemory) {
  std::vector<std::uint8_t> memory(unwrap(finder.scratch_bytes(photo.view(), options)));
  Workspace exact(memory.data(), memory.size());
  Faces found;
  ASSERT_TRUE(finder.find(photo.view(), options, exact, found));
  EXPECT_EQ(flatten_faces(found.faces), flatten_faces(unwrap(finder.find(photo.view(), options)).faces));
  Workspace undersized(memory.data(), memory.size() - 1);
  EXPECT_EQ(finder.find(photo.view(), options, undersized, found).error().code, ErrorCode::out_of_memory);
  EXPECT_TRUE(found.faces.empty());
}

TEST_F(Finder, AnUndersizedBufferReportsASizeThatSuffices) {
  std::uint8_t buffer = 0;
  Workspace undersized(&buffer, 1);
  Faces found;
  const std::size_t required = unwrap(finder.scratch_bytes(photo.view(), options));
  EXPECT_EQ(finder.find(photo.view(), options, undersized, found).error().message,
            "the workspace has 1 bytes, and " + std::to_string(required) + " are needed");
}

TEST_F(Finder, WorksAfterBeingMovedFrom) {
  FaceFinder source = finder;
  const FaceFinder destination = std::move(source);
  const std::vector<Face> expected = unwrap(destination.find(photo.view(), options)).faces;
  ASSERT_FALSE(expected.empty());
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): the behaviour under test.
  EXPECT_EQ(flatten_faces(unwrap(source.find(photo.view(), options)).faces), flatten_faces(expected));
}

TEST_F(Finder, RefusesBadViewsAndOptions) {
  DetectOptions zero_cap;
  zero_cap.max_detections = 0;
  for (const auto& [image, invalid] : {std::pair{ImageView(nullptr, {8, 8}, PixelFormat::rgb), options},
                                       {photo.view().region({95, 0, 8, 8}), options},
                                       {photo.view(), {1.5F}},
                                       {photo.view(), zero_cap}}) {
    EXPECT_EQ(finder.find(image, invalid).error().code, ErrorCode::invalid_argument);
    EXPECT_EQ(finder.scratch_bytes(image, invalid).error().code, ErrorCode::invalid_argument);
  }
}

TEST(FaceFinder, NamesWhatIsWrongWithItsModels) {
  EXPECT_EQ(make_finder({"person", "car"}).error().message, "the detector has no class called face");
  EXPECT_EQ(FaceFinder::load("missing.gguf", "missing.gguf").error().message, "the detector: no such file");
}

}  // namespace
}  // namespace snellen::test
