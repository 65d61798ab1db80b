// A program's own stb_image comes after ours.
#include "snellen/image/decode.hpp"

// GCC warns about that copy's own code when it is inlined here.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// Static, because another test in the same program has the external copy.
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#include <gtest/gtest.h>
#include <stb_image.h>

#include <array>

namespace snellen {
namespace {

TEST(OwnStb, OurOptionsDoNotReachIt) {
  const std::array<stbi_uc, 12> pgm{'P', '5', ' ', '1', ' ', '1', ' ', '2', '5', '5', '\n', 7};
  Size size;
  EXPECT_EQ(stbi_info_from_memory(pgm.data(), pgm.size(), &size.width, &size.height, nullptr), 1);
  EXPECT_TRUE(decode_image(pgm.data(), pgm.size()));
}

}  // namespace
}  // namespace snellen
