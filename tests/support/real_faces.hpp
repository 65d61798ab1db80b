// The shipped models, and scenes composed from the face crops in SNELLEN_TEST_DATA.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <string>

#include "snellen/snellen.hpp"
#include "support/loading.hpp"
#include "support/test_image.hpp"

namespace snellen::test {

class RealFaces : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("SNELLEN_TEST_DATA") == nullptr) GTEST_SKIP() << "SNELLEN_TEST_DATA is not set";
  }

  static const FaceFinder& get_finder() {
    static const FaceFinder finder =
        unwrap(FaceFinder::load(SNELLEN_WEIGHTS_DIR "/ra-yolo-pico.gguf", SNELLEN_WEIGHTS_DIR "/dfqa.gguf"));
    return finder;
  }

  static Image load_test_image(const std::string& name) {
    const char* const directory = std::getenv("SNELLEN_TEST_DATA");
    return unwrap(load_image((directory != nullptr ? directory : "") + ("/" + name)));
  }

  /// An aligned crop of one of six different people.
  static const Image& get_portrait(int person) {
    static const std::array<Image, 6> portraits = [] {
      std::array<Image, 6> images;
      for (std::size_t i = 0; i < images.size(); ++i)
        images[i] = load_test_image("faces/lfw/crops/0" + std::to_string(100 + 70 * i) + ".jpg");
      return images;
    }();
    return portraits.at(person);
  }

  /// A smooth texture without faces, which differs with `seed`.
  static TestImage make_background(Size size, int seed = 0) {
    return generate_image(size, [&](int x, int y, int channel) {
      return static_cast<int>(110 + 8 * channel + 40 * std::sin(x / (23.0 + 17 * seed) + std::sin(y / 31.0)) +
                              35 * std::sin(y / (19.0 + 9 * seed) + x / 71.0 + 2 * seed));
    });
  }

  static void paste_portrait(TestImage& canvas, int person, Rect rect) {
    ASSERT_TRUE(resize_image(get_portrait(person), ImageBuffer{canvas.rgb.data(), canvas.size}.region(rect)));
  }
};

}  // namespace snellen::test
