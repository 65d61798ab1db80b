#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "decode_helpers.hpp"

namespace snellen::test {
namespace {

using Levels = std::vector<std::uint8_t>;

/// Colour n has a red of n + 1.
std::string make_palette(int entry_bytes = 4) {
  std::string colours;
  for (int red = 1; red <= 4; ++red) colours += encode_little_endian(red << 16, entry_bytes);
  return colours;
}

Levels decode_reds(const std::string& file) {
  const Levels rgb = decode_valid(file).rgb;
  Levels levels;
  for (std::size_t i = 0; i < rgb.size(); i += 3) levels.push_back(rgb[i]);
  return levels;
}

TEST(Bmp, ReadsEitherRowOrder) {
  const TestImage test_image = make_noise_image({5, 3});
  EXPECT_EQ(decode_valid(encode_bmp(test_image)).rgb, test_image.rgb);
  EXPECT_EQ(decode_valid(encode_bmp(test_image, true)).rgb, test_image.rgb);
}

TEST(Bmp, FindsPixelsThatStartAfterAGap) {
  EXPECT_EQ(decode_valid(BmpWriter{{1, 1}, 24, make_bytes({3, 2, 1}), "a gap"}.encode()).rgb,
            (Levels{1, 2, 3}));
}

TEST(Bmp, ReadsPalettes) {
  EXPECT_EQ(decode_reds(BmpWriter{{3, 1}, 1, make_bytes({0xA0}), make_palette()}.encode()),
            (Levels{2, 1, 2}));
  EXPECT_EQ(decode_reds(BmpWriter{{3, 1}, 4, make_bytes({0x31, 0x20}), make_palette()}.encode()),
            (Levels{4, 2, 3}));
  EXPECT_EQ(decode_reds(BmpWriter{{3, 1}, 8, make_bytes({3, 0, 4}), make_palette()}.encode()),
            (Levels{4, 1, 0}));
  EXPECT_EQ(decode_reds(BmpWriter{{2, 1}, 8, make_bytes({3, 1}), make_palette(3)}.encode_os2()),
            (Levels{4, 2}));
}

TEST(Bmp, ReadsMasksWhereverTheyAre) {
  EXPECT_EQ(decode_valid(BmpWriter{{1, 1}, 16, encode_little_endian(0x7E01, 2)}.encode()).rgb,
            (Levels{255, 132, 8}));
  EXPECT_EQ(decode_valid(BmpWriter{{1, 1}, 32, make_bytes({3, 2, 1, 0})}.encode()).rgb, (Levels{1, 2, 3}));
  const std::string masks =
      encode_little_endian(0xF800, 4) + encode_little_endian(0x07E0, 4) + encode_little_endian(0x001F, 4);
  const Levels colour{255, 130, 8};
  EXPECT_EQ(decode_valid(BmpWriter{{1, 1}, 16, encode_little_endian(0xFC01, 2), masks, 3}.encode()).rgb,
            colour);
  for (const int rest : {0, 4, 56, 72})
    EXPECT_EQ(decode_valid(
                  BmpWriter{{1, 1}, 16, encode_little_endian(0xFC01, 2), "", 3, masks + std::string(rest, 0)}
                      .encode())
                  .rgb,
              colour);
}

TEST(Bmp, ReadsRle) {
  const std::string end_row = make_bytes({0, 0});
  const std::string end = make_bytes({0, 1});
  const std::string move_right = make_bytes({0, 2, 2, 0});
  const std::string eight =
      make_bytes({1, 3, 0, 3, 1, 2, 3, 0}) + end_row + move_right + make_bytes({9, 1}) + end;
  EXPECT_EQ(decode_reds(BmpWriter{{4, 2}, 8, eight, make_palette(), 1}.encode()),
            (Levels{1, 1, 2, 2, 4, 2, 3, 4}));
  const std::string four = make_bytes({3, 0x12, 0, 5, 0x32, 0x10, 0x30, 0, 1, 0x20}) + end;
  EXPECT_EQ(decode_reds(BmpWriter{{9, 1}, 4, four, make_palette(), 2}.encode()),
            (Levels{2, 3, 2, 4, 3, 2, 1, 4, 3}));
}

}  // namespace
}  // namespace snellen::test
