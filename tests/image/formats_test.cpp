#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "resample_helpers.hpp"
#include "snellen/image/view.hpp"
#include "support/random_view.hpp"

namespace snellen::test {
namespace {

long convert_reference_yuv(const ImageView& view, int y, int u, int v, int channel) {
  const auto matrix = static_cast<std::size_t>(view.matrix());
  const double kr = std::array{0.299, 0.2126, 0.2627}[matrix];
  const double kb = std::array{0.114, 0.0722, 0.0593}[matrix];
  const bool full = view.range() == ColourRange::full;
  const double luma = full ? y : (y - 16) * 255.0 / 219;
  const double gain = full ? 2 : 2 * 255.0 / 224;
  const double red = luma + gain * (1 - kr) * (v - 128);
  const double blue = luma + gain * (1 - kb) * (u - 128);
  const double green = (luma - kr * red - kb * blue) / (1 - kr - kb);
  return std::lround(std::clamp(std::array{red, green, blue}[channel], 0.0, 255.0));
}

/// `view` has no region and no rotation.
TestImage convert_reference(const ImageView& view) {
  const auto at = [&](int plane, int byte, int row) {
    return view.plane(plane).data[row * view.plane(plane).stride + byte];
  };
  return generate_image(view.size(), [&](int x, int y, int c) -> long {
    const int even = x / 2 * 2;
    switch (view.format()) {
      case PixelFormat::rgb:
        return at(0, 3 * x + c, y);
      case PixelFormat::bgr:
        return at(0, 3 * x + 2 - c, y);
      case PixelFormat::rgba:
        return at(0, 4 * x + c, y);
      case PixelFormat::bgra:
        return at(0, 4 * x + 2 - c, y);
      case PixelFormat::grey:
        return at(0, x, y);
      case PixelFormat::nv12:
        return convert_reference_yuv(view, at(0, x, y), at(1, even, y / 2), at(1, even + 1, y / 2), c);
      case PixelFormat::nv21:
        return convert_reference_yuv(view, at(0, x, y), at(1, even + 1, y / 2), at(1, even, y / 2), c);
      case PixelFormat::i420:
        return convert_reference_yuv(view, at(0, x, y), at(1, x / 2, y / 2), at(2, x / 2, y / 2), c);
      default:
        return convert_reference_yuv(view, at(0, 2 * x, y), at(0, 2 * even + 1, y), at(0, 2 * even + 3, y),
                                     c);
    }
  });
}

TestImage rotate_clockwise(const TestImage& test_image) {
  const Size size = test_image.size;
  return generate_image({size.height, size.width},
                        [&](int x, int y, int c) { return test_image.at(y, size.height - 1 - x, c); });
}

class Formats : public testing::TestWithParam<int> {
 protected:
  int random_below(int limit) { return random_.uniform_int(0, limit - 1); }

  /// Valid until the next call.
  ImageView make_random_view(Size size) {
    return latest_.emplace(random_, size, static_cast<PixelFormat>(GetParam())).view();
  }

  Rect make_random_region(Size size) {
    const int x = random_below(std::min(size.width, 4));
    const int y = random_below(std::min(size.height, 4));
    return {x, y, std::max(1, size.width - x - random_below(2)),
            std::max(1, size.height - y - random_below(2))};
  }

 private:
  Random random_{11};
  std::optional<RandomView> latest_;
};

TEST_P(Formats, MatchTheReferenceConversion) {
  for (int width = 1; width <= 70; ++width) {
    const ImageView view = make_random_view({width, 1 + random_below(5)});
    ASSERT_TRUE(view.check());
    EXPECT_LE(compute_max_difference(convert_to_rgb(view), convert_reference(view)),
              detail::is_yuv(view.format()) ? 1 : 0)
        << width;
  }
}

TEST_P(Formats, ResizeAsTheirRgbCopiesDoAfterAnyRotationAndCrop) {
  for (int trial = 0; trial < 100; ++trial) {
    SCOPED_TRACE(trial);
    ImageView view = make_random_view(
        {1 + random_below(trial % 3 == 0 ? 8 : 70), 1 + random_below(trial % 4 == 0 ? 4 : 50)});
    TestImage copy = convert_to_rgb(view);
    for (int step = trial % 3; step > 0; --step) {
      const int turns = random_below(4);
      view = view.turned(turns - 4 * random_below(2));
      for (int i = 0; i < turns; ++i) copy = rotate_clockwise(copy);
      const Rect rect = make_random_region(view.size());
      view = view.region(rect);
      copy = generate_image(rect.size(),
                            [&](int x, int y, int c) { return copy.at(rect.x + x, rect.y + y, c); });
    }
    ASSERT_TRUE(view.check());
    ASSERT_EQ(compute_max_difference(convert_to_rgb(view), copy), 0);
    const Size target{1 + random_below(40), 1 + random_below(20)};
    for (const Filter filter : {Filter::bilinear, Filter::antialiased}) {
      EXPECT_EQ(resample_in_bands(view, target, filter, 5).rgb,
                resample_in_bands(copy.view(), target, filter).rgb);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Image, Formats, testing::Range(0, static_cast<int>(PixelFormat::yuyv) + 1));

TEST(Yuv, AndroidPlanesMatchI420AtEitherPixelStride) {
  for (const Size size : {Size{70, 6}, Size{37, 5}, Size{3, 3}}) {
    Random random(3);
    const RandomView planar(random, size, PixelFormat::i420);
    const ImageView i420 = planar.view().with_colour(ColourMatrix::bt601, ColourRange::limited);
    const TestImage expected = convert_to_rgb(i420);
    EXPECT_EQ(
        convert_to_rgb(ImageView::from_yuv_420_888(size, i420.plane(0), i420.plane(1), i420.plane(2), 1)).rgb,
        expected.rgb);

    const Size chroma_size{(size.width + 1) / 2, (size.height + 1) / 2};
    const std::ptrdiff_t stride = 2 * chroma_size.width + 3;
    // U and V are interleaved in either order, or lie in separate buffers with unused odd bytes.
    for (const auto [u_offset, v_offset] : {std::array{0, 1}, std::array{1, 0}, std::array{0, 500}}) {
      std::vector<std::uint8_t> chroma(1000, 0xA5);
      for (int y = 0; y < chroma_size.height; ++y) {
        for (int x = 0; x < chroma_size.width; ++x) {
          chroma[u_offset + y * stride + 2 * x] = i420.plane(1).data[y * i420.plane(1).stride + x];
          chroma[v_offset + y * stride + 2 * x] = i420.plane(2).data[y * i420.plane(2).stride + x];
        }
      }
      const Plane u{&chroma[u_offset], stride};
      const Plane v{&chroma[v_offset], stride};
      const ImageView android = ImageView::from_yuv_420_888(size, i420.plane(0), u, v, 2);
      EXPECT_EQ(convert_to_rgb(android).rgb, expected.rgb);
      EXPECT_EQ(convert_to_rgb(android.turned(1)).rgb, convert_to_rgb(i420.turned(1)).rgb);
      if (v_offset <= 1) {
        EXPECT_EQ(convert_to_rgb({size, PixelFormat::i420, i420.plane(0), u, v}).rgb, expected.rgb);
      }
    }
  }
}

TEST(Yuv, BlackAndWhiteAreExact) {
  const std::array<std::uint8_t, 4> limited{16, 128, 235, 128};
  const std::array<std::uint8_t, 4> full{0, 128, 255, 128};
  const std::vector<std::uint8_t> expected{0, 0, 0, 255, 255, 255};
  EXPECT_EQ(convert_to_rgb({limited.data(), {2, 1}, PixelFormat::yuyv}).rgb, expected);
  const ImageView view(full.data(), {2, 1}, PixelFormat::yuyv);
  EXPECT_EQ(convert_to_rgb(view.with_colour(ColourMatrix::bt709, ColourRange::full)).rgb, expected);
}

}  // namespace
}  // namespace snellen::test
