// A program's own stb_image, with options of its own, comes before ours.
#define STB_IMAGE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_NO_PNG
#define STBI_MAX_DIMENSIONS 1
#include <gtest/gtest.h>
#include <stb_image.h>

#include "decode_helpers.hpp"

namespace snellen::test {
namespace {

TEST(OwnStb, ItsOptionsDoNotReachOurs) {
  const TestImage test_image = make_noise_image({3, 2});
  stbi_set_flip_vertically_on_load(1);
  EXPECT_EQ(decode_valid(encode_png(test_image)).rgb, test_image.rgb);
  stbi_set_flip_vertically_on_load(0);
  EXPECT_EQ(STBI_MAX_DIMENSIONS, 1);
}

}  // namespace
}  // namespace snellen::test
