// Plain RGB pictures to compare against.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <vector>

#include "snellen/image/view.hpp"

namespace snellen::test {

struct TestImage {
  Size size;
  std::vector<std::uint8_t> rgb = std::vector<std::uint8_t>(3 * size.area());

  std::uint8_t& at(int x, int y, int channel) { return rgb[3 * (y * size.width + x) + channel]; }
  std::uint8_t at(int x, int y, int channel) const { return rgb[3 * (y * size.width + x) + channel]; }
  ImageView view() const { return {rgb.data(), size, PixelFormat::rgb}; }
};

/// `level(x, y, channel)` gives each sample.
template <class Level>
TestImage generate_image(Size size, Level level) {
  TestImage test_image{size};
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      for (int c = 0; c < 3; ++c) test_image.at(x, y, c) = static_cast<std::uint8_t>(level(x, y, c));
    }
  }
  return test_image;
}

inline TestImage make_noise_image(Size size, unsigned seed = 1) {
  std::mt19937 random(seed);
  return generate_image(size, [&](int, int, int) { return random(); });
}

inline int compute_max_difference(const TestImage& a, const TestImage& b) {
  if (a.size != b.size) return 256;
  int largest = 0;
  for (std::size_t i = 0; i < a.rgb.size(); ++i) largest = std::max(largest, std::abs(a.rgb[i] - b.rgb[i]));
  return largest;
}

}  // namespace snellen::test
