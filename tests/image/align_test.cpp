#include "snellen/image/align.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "resample_helpers.hpp"
#include "support/not_finite.hpp"
#include "support/random_view.hpp"

namespace snellen::test {
namespace {

constexpr Size kCropSize{kAlignedFaceSide, kAlignedFaceSide};

/// Maps the centre of a crop of `size` to `centre`.
detail::Similarity make_transform(double scale, double degrees, Point centre, Size size = kCropSize) {
  const double radians = degrees * std::acos(-1.0) / 180;
  detail::Similarity transform{scale * std::cos(radians), scale * std::sin(radians), 0, 0};
  const detail::Vector2 offset = transform.apply(size.width / 2.0, size.height / 2.0);
  return {transform.a, transform.b, centre.x - offset.x, centre.y - offset.y};
}

Landmarks transform_template(const detail::Similarity& transform) {
  Landmarks landmarks = kArcFaceTemplate;
  for (Point& point : landmarks) {
    const detail::Vector2 position = transform.apply(point.x, point.y);
    point = {static_cast<float>(position.x), static_cast<float>(position.y)};
  }
  return landmarks;
}

TestImage warp(const ImageView& view, const detail::Similarity& transform, Size size) {
  return write_on_every_isa(size, [&](const auto& kernels, std::uint8_t* rows, std::ptrdiff_t stride) {
    const ImageBuffer output{rows, size, PixelFormat::rgb, stride};
    detail::SimilarityWarp(view, transform, output, kernels).write_rect(detail::to_rect(size));
  });
}

TestImage align(const ImageView& view, const Landmarks& landmarks, Size size = kCropSize,
                PixelFormat format = PixelFormat::rgb) {
  TestImage crop{size};
  const Result<Alignment> alignment = align_face(view, landmarks, {crop.rgb.data(), size, format});
  EXPECT_TRUE(alignment) << alignment.error().message;
  return crop;
}

TEST(AlignFace, TemplateLandmarksCopyTheImage) {
  const TestImage image = make_noise_image(kCropSize);
  EXPECT_EQ(compute_max_difference(align(image.view(), kArcFaceTemplate), image), 0);
  const TestImage narrow_bgr =
      generate_image({96, 112}, [&](int x, int y, int c) { return image.at(x + 8, y, 2 - c); });
  EXPECT_EQ(
      compute_max_difference(align(image.view(), kArcFaceTemplate, {96, 112}, PixelFormat::bgr), narrow_bgr),
      0);
}

TEST(AlignFace, TemplateScalesWithTheCrop) {
  const TestImage image = make_noise_image({224, 224});
  EXPECT_EQ(compute_max_difference(align(image.view(), transform_template({2, 0, 0, 0}), image.size), image),
            0);
}

TEST(AlignFace, UndoesAQuarterTurn) {
  const TestImage image = make_noise_image(kCropSize);
  const Landmarks landmarks = transform_template(make_transform(1, 90, {56, 56}));
  EXPECT_EQ(compute_max_difference(align(image.view().turned(1), landmarks), image), 0);
}

TEST(AlignFace, FitIsLeastSquares) {
  Random random(2);
  Landmarks landmarks = transform_template(make_transform(3, -25, {400, 300}));
  for (Point& point : landmarks)
    point = {point.x + random.uniform(-20, 20), point.y + random.uniform(-20, 20)};
  const detail::Similarity inverse = *detail::fit_face_transform(landmarks, kCropSize);
  // At the optimum, the residuals are orthogonal to the derivative of each of the four parameters.
  const double norm = inverse.a * inverse.a + inverse.b * inverse.b;
  const detail::Similarity forward{inverse.a / norm, -inverse.b / norm, 0, 0};
  double gradient[4] = {};
  for (std::size_t i = 0; i < landmarks.size(); ++i) {
    const detail::Vector2 fitted = forward.apply(landmarks[i].x - inverse.tx, landmarks[i].y - inverse.ty);
    const double dx = fitted.x - kArcFaceTemplate[i].x;
    const double dy = fitted.y - kArcFaceTemplate[i].y;
    gradient[0] += dx;
    gradient[1] += dy;
    gradient[2] += dx * fitted.x + dy * fitted.y;
    gradient[3] += dy * fitted.x - dx * fitted.y;
  }
  for (const double derivative : gradient) EXPECT_NEAR(derivative, 0, 1e-6);
}

// A symmetric filter preserves a linear gradient, so each pixel shows where it was sampled.
TEST(AlignFace, SamplesTheTransformedPositionAtAnyScaleAndAngle) {
  constexpr Size kSize{24, 20};
  for (const double scale : {0.3, 1.0, 1.4, 2.0, 2.1, 5.0, 17.0}) {
    const int side = static_cast<int>(40 * scale) + 4;
    const double slope = 250.0 / side;
    const auto get_level = [&](double x, double y, int c) {
      return slope * (c == 0 ? x : c == 1 ? y : side - x);
    };
    const TestImage image = generate_image(
        {side, side}, [&](int x, int y, int c) { return std::lround(get_level(x + 0.5, y + 0.5, c)); });
    for (const double degrees : {0, 13, -45, 170}) {
      const auto transform = make_transform(scale, degrees, {side / 2.0F + 0.3F, side / 2.0F}, kSize);
      const TestImage actual = warp(image.view(), transform, kSize);
      for (int c = 0; c < 3; ++c) {
        double error_sum = 0;
        for (int i = 0; i < kSize.area(); ++i) {
          const int x = i % kSize.width;
          const int y = i / kSize.width;
          const detail::Vector2 position = transform.apply(x + 0.5, y + 0.5);
          const double error = actual.at(x, y, c) - get_level(position.x, position.y, c);
          // The source, the box filter and the warp each round by up to half a level.
          ASSERT_LT(std::abs(error), 2) << scale << ' ' << degrees;
          error_sum += error;
        }
        // On a gradient, every pixel may round the same way. Half a level is a tenth of a crop pixel.
        EXPECT_NEAR(error_sum / kSize.area(), 0, 0.5) << scale << ' ' << degrees;
      }
    }
  }
}

TEST(AlignFace, AttenuatesDetailThatTheCropCannotHold) {
  constexpr Size kSize{8, 8};
  const TestImage grey = generate_image(kSize, [](int, int, int) { return 128; });
  for (const double scale : {1.9, 2.5, 3.9, 11.0, 40.0}) {
    // A checkerboard with about one period per crop pixel, which point sampling would alias at full contrast.
    const int cell = static_cast<int>(std::lround(scale / 2));
    const int side = static_cast<int>(20 * scale);
    const TestImage image =
        generate_image({side, side}, [&](int x, int y, int) { return (x / cell + y / cell) % 2 * 255; });
    const auto transform = make_transform(scale, 20, {side / 2.0F, side / 2.0F}, kSize);
    EXPECT_LE(compute_max_difference(warp(image.view(), transform, kSize), grey), 8) << scale;
  }
}

TEST(AlignFace, KeepsAFlatColourAtAnExtremeReduction) {
  const auto get_level = [](int, int, int c) { return c == 0 ? 255 : 100 * (c - 1); };
  const TestImage image = generate_image({1300, 1300}, get_level);
  EXPECT_EQ(warp(image.view(), make_transform(515, 0, {645, 645}, {1, 1}), {1, 1}).rgb,
            generate_image({1, 1}, get_level).rgb);
}

TEST(AlignFace, AnyViewGivesThePixelsOfItsRgbCopy) {
  Random random(4);
  for (int trial = 0; trial < 90; ++trial) {
    SCOPED_TRACE(trial);
    const RandomView frame(random, {random.uniform_int(3, 300), random.uniform_int(3, 60)},
                           static_cast<PixelFormat>(trial % 9));
    const ImageView rotated = frame.view().turned(trial % 2 == 0 ? 0 : random.uniform_int(1, 3));
    const int margin = random.uniform_int(0, 1);
    const ImageView view =
        rotated.region({margin, margin, rotated.size().width - margin, rotated.size().height - margin});
    const Size size{random.uniform_int(1, 150), random.uniform_int(1, 60)};
    const auto transform =
        make_transform(std::exp(random.uniform(-1, 2)), random.uniform(-180, 180),
                       {random.uniform(0, view.size().width), random.uniform(0, view.size().height)}, size);
    EXPECT_EQ(compute_max_difference(warp(view, transform, size),
                                     warp(convert_to_rgb(view).view(), transform, size)),
              0);
  }
}

TEST(AlignFace, ReportsTheScaleTheRollAndTheBlackShare) {
  const TestImage white = generate_image({400, 300}, [](int, int, int) { return 255; });
  for (const Point centre : {Point{200, 150}, Point{0, 150}, Point{390, 20}, Point{-900, 0}}) {
    for (const double degrees : {0, 30, -90}) {
      TestImage crop = make_noise_image(kCropSize);
      const Alignment alignment =
          *align_face(white.view(), transform_template(make_transform(1.5, degrees, centre)),
                      {crop.rgb.data(), crop.size});
      EXPECT_NEAR(alignment.scale, 1.5, 1e-4);
      EXPECT_NEAR(alignment.roll, degrees, 1e-3);
      const auto black_count =
          std::count_if(crop.rgb.begin(), crop.rgb.end(), [](int level) { return level < 128; });
      EXPECT_NEAR(alignment.outside_share, static_cast<double>(black_count) / crop.rgb.size(), 0.01);
      EXPECT_EQ(alignment.outside_share == 0, centre.x == 200);
    }
  }
}

TEST(AlignFace, RejectsInvalidArguments) {
  TestImage image{kCropSize};
  const ImageBuffer crop{image.rgb.data(), image.size};
  EXPECT_FALSE(align_face(ImageView(), kArcFaceTemplate, crop));
  EXPECT_FALSE(align_face(image.view(), kArcFaceTemplate, {}));
  EXPECT_EQ(align_face(image.view(), {}, crop).error().message,
            "the landmarks give a scale of 0.000000 source pixels per crop pixel; expected over 0 and at "
            "most 4096");
  EXPECT_FALSE(align_face(image.view(), transform_template({9000, 0, 0, 0}), crop));
  for (const float value : {make_nan(), make_infinity(), -1e9F}) {
    Landmarks landmarks = kArcFaceTemplate;
    landmarks[3].y = value;
    EXPECT_EQ(
        align_face(image.view(), landmarks, crop).error().message.rfind("a coordinate of landmark 3 is ", 0),
        0U);
  }
}

}  // namespace
}  // namespace snellen::test
