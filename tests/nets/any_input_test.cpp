// Whole networks on views of any shape, format and stride, with guard pages around the pixels and the
// workspace.
#include <gtest/gtest.h>

#include "support/flatten_detections.hpp"
#include "support/loading.hpp"
#include "support/random_view.hpp"
#include "support/synthetic_models.hpp"

namespace snellen::test {
namespace {

TestImage copy_to_rgb(const ImageView& view) {
  TestImage copy{view.size()};
  Bytes scratch = unwrap(Bytes::allocate(detail::resample_scratch_bytes(view, copy.size, Filter::bilinear)));
  detail::resample_rows(view, copy.size, Filter::bilinear, 0, copy.size.height, copy.rgb.data(),
                        3 * copy.size.width, scratch.data());
  return copy;
}

class AnyInput : public testing::Test {
 protected:
  /// Half are RGB, which a network reads where it lies if the size is right.
  RandomView make_random_view(Size size) {
    const int format = std::max(0, random.uniform_int(-7, static_cast<int>(PixelFormat::yuyv)));
    return {random, size, static_cast<PixelFormat>(format)};
  }

  /// Calls check(model) for each instruction set and precision.
  template <class Kind, class Check>
  void for_each_isa_and_precision(const ModelBuilder& model, const Check& check) {
    const std::string file = calibrate_model(model.serialize(), random.make_image({64, 64}).view());
    for (const Isa isa : available_isas()) {
      for (const Precision precision : {Precision::fp32, Precision::accurate, Precision::fast}) {
        SCOPED_TRACE(std::string(to_string(isa)) + " " + to_string(precision));
        check(unwrap(load_model<Kind>(file, {precision, isa})));
      }
    }
  }

  GuardedBuffer allocate_guarded(const Result<std::size_t>& size) {
    return GuardedBuffer(unwrap(size), static_cast<GuardSide>(random.uniform_int(0, 1)));
  }

  Random random{1};
};

TEST_F(AnyInput, ScoresAsItsPackedCopy) {
  for (const bool version_1_0 : {false, true}) {
    for_each_isa_and_precision<FaceScorer>(
        make_dfqa({version_1_0, {1}, 1, false, 3}), [&](const FaceScorer& scorer) {
          for (const Size size : {Size{128, 128},
                                  {128, 128},
                                  {1, 1},
                                  {10000, 8},
                                  {random.uniform_int(1, 200), random.uniform_int(1, 200)}}) {
            const RandomView face = make_random_view(size);
            const GuardedBuffer scratch = allocate_guarded(scorer.scratch_bytes(face.view()));
            Workspace workspace(scratch.data(), scratch.size());
            Workspace reference_workspace;
            EXPECT_EQ(unwrap(scorer.map(face.view(), workspace)).cells,
                      unwrap(scorer.map(copy_to_rgb(face.view()).view(), reference_workspace)).cells);
          }
        });
  }
}

TEST_F(AnyInput, DetectsAsItsPackedCopy) {
  YoloShape shape{2, 5, {20, 50}, {4, 8, 8, 8, 8, 8}};
  shape.max_extra_channels = 20;
  for_each_isa_and_precision<Detector>(make_yolo(shape), [&](const Detector& detector) {
    for (int iteration = 0; iteration < 6; ++iteration) {
      // The first needs no padding, so that its last pixel is read in place.
      const RandomView photo = make_random_view(
          iteration == 0 ? Size{32, 16} : Size{random.uniform_int(1, 130), random.uniform_int(1, 70)});
      const DetectOptions options{0.05F, 0.45F, 0, iteration % 3 == 2 ? random.uniform_int(1, 100) : 0,
                                  false, 300,   50};
      const GuardedBuffer scratch = allocate_guarded(detector.scratch_bytes(photo.view(), options));
      Workspace workspace(scratch.data(), scratch.size());
      Detections found;
      ASSERT_TRUE(detector.detect(photo.view(), options, workspace, found));
      EXPECT_FALSE(found.boxes.empty());
      EXPECT_EQ(flatten_detections(found),
                flatten_detections(unwrap(detector.detect(copy_to_rgb(photo.view()).view(), options))));
    }
  });
}

}  // namespace
}  // namespace snellen::test
