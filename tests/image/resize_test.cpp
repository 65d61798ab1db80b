#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "resample_helpers.hpp"
#include "snellen/core/crc32.hpp"
#include "snellen/image/resample.hpp"

namespace snellen::test {
namespace {

struct LinearTap {
  int first, second, weight;
};

/// OpenCV moves a column that is off the edge back with all its weight, but only clamps a row.
LinearTap get_linear_tap(int i, int source, int target, bool is_column) {
  const auto position = static_cast<float>((i + 0.5) * source / target - 0.5);
  const auto index = static_cast<int>(std::floor(position));
  const bool off_edge = is_column && (index < 0 || index >= source - 1);
  return {std::clamp(index, 0, source - 1), std::clamp(index + 1, 0, source - 1),
          off_edge ? 0 : static_cast<int>(std::lrint((position - static_cast<float>(index)) * 2048))};
}

TestImage resize_reference_bilinear(const TestImage& source, Size target) {
  return generate_image(target, [&](int x, int y, int c) {
    const LinearTap horizontal = get_linear_tap(x, source.size.width, target.width, true);
    const LinearTap vertical = get_linear_tap(y, source.size.height, target.height, false);
    const auto row = [&](int index, int weight) {
      const int sum = source.at(horizontal.first, index, c) * (2048 - horizontal.weight) +
                      source.at(horizontal.second, index, c) * horizontal.weight;
      return (sum >> 4) * weight >> 16;
    };
    return (row(vertical.first, 2048 - vertical.weight) + row(vertical.second, vertical.weight) + 2) >> 2;
  });
}

template <class Level>
double compute_triangle_mean(int i, int source, int target, Level level) {
  const double scale = static_cast<double>(source) / target;
  const double radius = std::max(scale, 1.0);
  const double centre = (i + 0.5) * scale;
  double sum = 0;
  double total = 0;
  for (int j = std::max(0, static_cast<int>(centre - radius)); j < source && j < centre + radius; ++j) {
    const double weight = std::max(0.0, 1 - std::abs(j + 0.5 - centre) / radius);
    sum += weight * level(j);
    total += weight;
  }
  return sum / total;
}

TestImage resize_reference_antialiased(const TestImage& source, Size target) {
  return generate_image(target, [&](int x, int y, int c) {
    return std::lround(compute_triangle_mean(y, source.size.height, target.height, [&](int row) {
      return compute_triangle_mean(x, source.size.width, target.width,
                                   [&](int column) { return source.at(column, row, c); });
    }));
  });
}

std::vector<std::pair<Size, Size>> make_size_pairs() {
  std::vector<std::pair<Size, Size>> jobs{
      {{1, 1}, {33, 17}},     {{112, 112}, {128, 128}}, {{10000, 8}, {16, 16}},
      {{8, 10000}, {16, 16}}, {{301, 203}, {1, 1}},     {{1920, 9}, {640, 3}},
      {{64, 64}, {32, 32}},   {{64, 64}, {16, 16}},     {{5001, 2}, {1777, 3}}};
  std::mt19937 random(7);
  for (int i = 0; i < 200; ++i) {
    const auto side = [&] { return 1 + static_cast<int>(random() % (i % 2 == 0 ? 9 : 60)); };
    jobs.push_back({{side(), side()}, {side(), side()}});
  }
  return jobs;
}

TEST(Resize, MatchesTheReferenceFilters) {
  for (const auto& [size, target] : make_size_pairs()) {
    SCOPED_TRACE(detail::describe(size) + " to " + detail::describe(target));
    const TestImage source = make_noise_image(size);
    EXPECT_EQ(compute_max_difference(resample_in_bands(source.view(), target, Filter::bilinear),
                                     resize_reference_bilinear(source, target)),
              0);
    EXPECT_LE(compute_max_difference(resample_in_bands(source.view(), target, Filter::antialiased),
                                     resize_reference_antialiased(source, target)),
              1);
  }
}

TEST(Resize, DoesNotDependOnTheBands) {
  for (const auto& [size, target] : make_size_pairs()) {
    const TestImage source = make_noise_image(size);
    for (const Filter filter : {Filter::bilinear, Filter::antialiased}) {
      EXPECT_EQ(resample_in_bands(source.view(), target, filter, 3).rgb,
                resample_in_bands(source.view(), target, filter, 1000).rgb);
    }
  }
}

TEST(Resize, KeepsAFlatColourAtAnyReduction) {
  const auto colour = [](int, int, int c) { return c == 0 ? 255 : 100 * (c - 1); };
  for (const Size size : {Size{kMaxImageSide, 1}, Size{1, 70000}, Size{97, 89}}) {
    const TestImage source = generate_image(size, colour);
    for (const Size target : {Size{1, 1}, Size{7, 5}}) {
      EXPECT_EQ(resample_in_bands(source.view(), target, Filter::antialiased).rgb,
                generate_image(target, colour).rgb);
    }
  }
}

std::uint32_t compute_checksum(Size size, Size target, Filter filter) {
  const TestImage result = resample_in_bands(make_noise_image(size).view(), target, filter);
  return detail::crc32(result.rgb.data(), result.rgb.size());
}

// The checksums are of cv2.resize's pixels, from OpenCV 5.1.0.
TEST(Resize, BilinearGivesThePixelsOfOpenCv) {
  EXPECT_EQ(compute_checksum({1224, 37}, {640, 19}, Filter::bilinear), 0x5519582EU);
  EXPECT_EQ(compute_checksum({101, 67}, {128, 85}, Filter::bilinear), 0xFC35C962U);
}

TEST(Resize, AntialiasedGivesTheSamePixelsOnEveryCpu) {
  EXPECT_EQ(compute_checksum({250, 333}, {128, 31}, Filter::antialiased), 0x7FEAE194U);
}

TEST(Resize, ScratchGrowsWithTheSidesNotTheArea) {
  const std::uint8_t unread = 0;
  for (const PixelFormat format : {PixelFormat::rgb, PixelFormat::yuyv}) {
    for (const Size size : {Size{8192, 5464}, Size{10000, 8}, Size{8, 10000}}) {
      for (const Size target : {Size{1, 1}, Size{128, 128}, Size{8, 10000}}) {
        const std::size_t sides = size.width + size.height + target.width + 100;
        const ImageView view(&unread, size, format);
        EXPECT_LT(detail::resample_scratch_bytes(view, target, Filter::bilinear), 40 * sides);
        EXPECT_LT(detail::resample_scratch_bytes(view, target, Filter::antialiased), 80 * sides);
      }
    }
  }
}

}  // namespace
}  // namespace snellen::test
