// Inference allocates nothing, and stays inside the memory that it asked for.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "snellen/snellen.hpp"
#include "support/loading.hpp"
#include "support/synthetic_models.hpp"

namespace {
std::atomic<int> allocations{0};  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
}  // namespace

// The linker sends the program's calls of operator new here: the plain form, and the aligned one that Bytes
// uses. tests/CMakeLists.txt gives their mangled names, which depend on the width of std::size_t.
// NOLINTBEGIN(misc-use-internal-linkage)
void* real_new(std::size_t size) asm("__real_" SNELLEN_NEW);
void* counted_new(std::size_t size) asm("__wrap_" SNELLEN_NEW);
void* counted_new(std::size_t size) {
  ++allocations;
  return real_new(size);
}

void* real_new(std::size_t, std::align_val_t, const std::nothrow_t&) asm("__real_" SNELLEN_ALIGNED_NEW);
void* counted_new(std::size_t, std::align_val_t, const std::nothrow_t&) asm("__wrap_" SNELLEN_ALIGNED_NEW);
void* counted_new(std::size_t size, std::align_val_t alignment, const std::nothrow_t& tag) {
  ++allocations;
  return real_new(size, alignment, tag);
}
// NOLINTEND(misc-use-internal-linkage)

namespace snellen::test {
namespace {

class Memory : public testing::Test {
 protected:
  const FaceScorer scorer = unwrap(load_model<FaceScorer>(make_dfqa({false, {1}, 1, false, 4}).serialize()));
  const Detector detector = unwrap(load_model<Detector>(
      make_yolo({2, 5, {40, 80}, {8, 16, 16, 32, 32, 32}, {0, 2, 2, 2, 2, 2}, 2}).serialize()));
  const TestImage photo = Random(1).make_image({150, 100});
  const DetectOptions options{0.1F, 0.45F, 0, 140};
};

TEST_F(Memory, OnlyTheFirstCallAtASizeAllocates) {
  for (const int threads : {1, 2}) {
    Workspace workspace(Threads{threads});
    Detections found;
    const auto count = [&] {
      const int before = allocations;
      const bool succeeded =
          scorer.score(photo.view(), workspace) && detector.detect(photo.view(), options, workspace, found);
      return succeeded ? allocations - before : -1;
    };
    EXPECT_GT(count(), 0);
    EXPECT_EQ(count(), 0);
  }
}

TEST_F(Memory, TheCallersOwnWorksAtAnyAlignmentWhateverItHeld) {
  const float expected = unwrap(scorer.score(photo.view()));
  const std::size_t size = unwrap(scorer.scratch_bytes(photo.view(), 2));
  std::vector<std::uint8_t> memory(size + 1, 0xFF);
  Workspace workspace(memory.data() + 1, size, Threads{2});
  const int before = allocations;
  EXPECT_EQ(unwrap(scorer.score(photo.view(), workspace)), expected);
  EXPECT_EQ(allocations, before);

  memory.assign(unwrap(detector.scratch_bytes(photo.view(), options)), 0xFF);
  Workspace exact(memory.data(), memory.size());
  Detections found;
  found.boxes.reserve(options.max_detections);
  found.landmarks.reserve(options.max_detections);
  const int before_detecting = allocations;
  ASSERT_TRUE(detector.detect(photo.view(), options, exact, found));
  EXPECT_EQ(allocations, before_detecting);
  EXPECT_EQ(found.boxes.at(0).confidence,
            unwrap(detector.detect(photo.view(), options)).boxes.at(0).confidence);
  Workspace undersized(memory.data(), memory.size() - 1);
  EXPECT_EQ(detector.detect(photo.view(), options, undersized, found).error().code, ErrorCode::out_of_memory);
}

/// Its random weights find many faces in noise.
FaceFinder make_landmark_finder(const FaceScorer& scorer) {
  ModelBuilder model = make_yolo({2, 3, {}, {4, 8, 8, 8}, {0, 1, 1, 1}, 1, {}, 1, 3, 0, 4, "relu", true});
  model.set("rayolo.object_sizes", std::vector<float>{16, 128});
  model.set("rayolo.confidences", std::vector{0.15F});
  return unwrap(FaceFinder::from_models(unwrap(load_model<Detector>(model.serialize())), scorer));
}

TEST_F(Memory, AFinderWithLandmarksAllocatesOnlyInItsFirstCall) {
  const FaceFinder finder = make_landmark_finder(scorer);
  DetectOptions few_faces{1};
  few_faces.max_detections = 5;
  Workspace workspace;
  Faces found;
  ASSERT_TRUE(finder.find(photo.view(), few_faces, workspace, found));
  few_faces.confidence.reset();
  const int before = allocations;
  ASSERT_TRUE(finder.find(photo.view(), few_faces, workspace, found));
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(found.faces.size(), 5U);
}

TEST_F(Memory, ATrackerStaysInTheCallersMemoryForFramesOfAnyShapeAndFormat) {
  const FaceFinder finder =
      unwrap(FaceFinder::load(SNELLEN_WEIGHTS_DIR "/ra-yolo-pico.gguf", SNELLEN_WEIGHTS_DIR "/dfqa.gguf"));
  const Image face = unwrap(load_image(SNELLEN_WEIGHTS_DIR "/../samples/faces/hopper.jpg"));
  const TrackOptions track_options{3, 1500, 32, 16};
  const TestImage noise = Random(2).make_image({400, 400});
  const std::size_t size = unwrap(FaceTracker::get_memory_bytes(finder, track_options));
  std::vector<std::uint8_t> memory(size + 1, 0xFF);
  EXPECT_EQ(FaceTracker::create(finder, track_options, {}, memory.data(), size - 1).error().code,
            ErrorCode::out_of_memory);
  const int before = allocations;
  FaceTracker tracker = unwrap(FaceTracker::create(finder, track_options, {}, memory.data() + 1, size));
  int frame_count = 0;
  for (const Size frame_size : {Size{1, 1}, {1500, 3}, {2, 1500}, {1500, 60}, {330, 90}}) {
    for (const PixelFormat format :
         {PixelFormat::bgr, PixelFormat::rgba, PixelFormat::grey, PixelFormat::nv12, PixelFormat::yuyv}) {
      ++frame_count;
      ASSERT_TRUE(tracker.update(ImageView(noise.rgb.data(), frame_size, format).turned(frame_count / 3),
                                 frame_count / 10.0));
    }
  }
  ASSERT_TRUE(tracker.update(face, 10));
  tracker.flush();
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(tracker.get_shots().size(), 1U);
}

TEST_F(Memory, ATrackerNamesAnInvalidOptionOrModel) {
  EXPECT_EQ(FaceTracker::create(make_landmark_finder(scorer), {0}).error().message,
            "max_tracks is 0; expected 1 to 256");
  ModelBuilder model = make_yolo({2, 3, {}, {4, 8, 8, 8}, {0, 1, 1, 1}, 1, {}, 1});
  model.set("rayolo.class_names", std::vector<std::string>{"face"});
  const FaceFinder finder =
      unwrap(FaceFinder::from_models(unwrap(load_model<Detector>(model.serialize())), scorer));
  EXPECT_EQ(FaceTracker::create(finder).error().code, ErrorCode::unsupported);
}

TEST_F(Memory, AProfileCountsEachLayersOperations) {
  Profile profile;
  Workspace workspace(Threads{2});
  workspace.set_profile(&profile);
  ASSERT_TRUE(scorer.score(photo.view(), workspace));
  const std::vector<LayerTime> layers = profile.layers();
  const auto layer = std::find_if(layers.begin(), layers.end(),
                                  [](const LayerTime& time) { return time.name == "fire2.expand3x3"; });
  ASSERT_NE(layer, layers.end());
  EXPECT_EQ(layer->operations, 2.0 * 31 * 31 * 9 * 4 * 16);
  EXPECT_GT(layer->peak, 0);
}

}  // namespace
}  // namespace snellen::test
