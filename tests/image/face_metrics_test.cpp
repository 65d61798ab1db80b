#include "snellen/image/face_metrics.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "support/test_image.hpp"
#include "support/unwrap.hpp"

namespace snellen::test {
namespace {

template <class GetLevel>
FaceMetrics measure(GetLevel get_level, int side = kAlignedFaceSide) {
  const double scale = static_cast<double>(kAlignedFaceSide) / side;
  const TestImage crop = generate_image({side, side}, [&](int x, int y, int) {
    return std::lround(get_level((x + 0.5) * scale, (y + 0.5) * scale));
  });
  return unwrap(measure_face(crop.view()));
}

/// A product of sine waves, with a period in pixels along each axis.
auto make_waves(double x_period, double y_period, double amplitude = 100) {
  const double turn = 2 * std::acos(-1.0);
  return [=](double x, double y) {
    return amplitude * (1 + std::sin(turn * x / x_period) * std::sin(turn * y / y_period));
  };
}

TEST(FaceMetrics, FlatCropHasItsLevelAndNoSharpness) {
  for (const int level : {0, 51, 255}) {
    const FaceMetrics metrics = measure([&](double, double) { return level; });
    EXPECT_FLOAT_EQ(metrics.brightness, level / 255.0F);
    EXPECT_EQ(metrics.sharpness, 0);
  }
}

TEST(FaceMetrics, BrightnessIsThatOfTheBrightestQuarterOfTheInnerFace) {
  EXPECT_FLOAT_EQ(measure([](double, double y) { return y > 36 && y < 52 ? 204 : 10; }).brightness, 0.8F);
  EXPECT_FLOAT_EQ(
      measure([](double x, double y) { return x < 28 || x > 84 || y < 36 || y > 100 ? 255 : 51; }).brightness,
      0.2F);
}

// Sampled every 2 pixels, a sine wave of period p has the ratio sin(2 pi / p).
TEST(FaceMetrics, SharpnessFollowsTheLowerFrequencyAtAnyContrastAndSize) {
  EXPECT_NEAR(measure(make_waves(12, 12)).sharpness, 0.5, 0.02);
  EXPECT_NEAR(measure(make_waves(12, 12, 20)).sharpness, 0.5, 0.02);
  EXPECT_NEAR(measure(make_waves(12, 12), 300).sharpness, 0.5, 0.02);
  EXPECT_NEAR(measure(make_waves(12, 26)).sharpness, 0.24, 0.02);
  EXPECT_NEAR(measure(make_waves(26, 12)).sharpness, 0.24, 0.02);
}

TEST(FaceMetrics, RejectsAnInvalidView) {
  EXPECT_FALSE(measure_face(ImageView()));
}

}  // namespace
}  // namespace snellen::test
