#include "snellen/image/samples.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "decode_helpers.hpp"

namespace snellen::test {
namespace {

/// The red channel of the decoded `file`.
std::vector<int> decode_red_channel(const std::string& file) {
  const std::vector<std::uint8_t> rgb = decode_valid(file).rgb;
  std::vector<int> levels;
  for (std::size_t i = 0; i < rgb.size(); i += 3) levels.push_back(rgb[i]);
  return levels;
}

std::string encode_png_row(int width, int bit_depth, int colour_type, const std::string& samples,
                           const std::string& chunks = "") {
  return encode_png({width, 1}, bit_depth, colour_type, encode_zlib('\0' + samples), chunks);
}

std::string encode_16_bit_png(int first, int second, int significant_bits = 0) {
  return encode_png_row(2, 16, 0, encode_big_endian(first, 2) + encode_big_endian(second, 2),
                        significant_bits > 0 ? encode_png_chunk("sBIT", make_bytes({significant_bits})) : "");
}

TEST(Transparency, PngPixelsAreCompositedOverGrey) {
  EXPECT_EQ(decode_red_channel(encode_png_row(3, 8, 4, make_bytes({7, 0, 0, 51, 7, 255}))),
            (std::vector{128, 102, 7}));
  EXPECT_EQ(decode_valid(encode_png_row(1, 8, 6, make_bytes({0, 128, 255, 51}))).rgb,
            (std::vector<std::uint8_t>{102, 128, 153}));
  EXPECT_EQ(decode_red_channel(encode_png_row(1, 16, 4, encode_big_endian(0xFFFF'3333, 4))),
            std::vector{153});
  const std::string palette =
      encode_png_chunk("PLTE", make_bytes({1, 2, 3, 4, 5, 6})) + encode_png_chunk("tRNS", make_bytes({0}));
  EXPECT_EQ(decode_red_channel(encode_png_row(2, 8, 3, make_bytes({0, 1}), palette)), (std::vector{128, 4}));
  EXPECT_EQ(decode_red_channel(encode_png_row(2, 8, 0, make_bytes({7, 9}),
                                              encode_png_chunk("tRNS", encode_big_endian(7, 2)))),
            (std::vector{128, 9}));
}

TEST(Transparency, BmpAlphaAppliesOnlyIfDeclaredAndUsed) {
  const std::string masks = encode_little_endian(0xFF0000, 4) + encode_little_endian(0xFF00, 4) +
                            encode_little_endian(0xFF, 4) + encode_little_endian(0xFF000000, 4);
  const auto encode = [&](int alpha, int compression) {
    return BmpWriter{{2, 1}, 32, make_bytes({0, 0, 7, 0, 0, 0, 9, alpha}), "", compression, masks}.encode();
  };
  EXPECT_EQ(decode_red_channel(encode(255, 3)), (std::vector{128, 9}));
  EXPECT_EQ(decode_red_channel(encode(0, 3)), (std::vector{7, 9}));
  EXPECT_EQ(decode_red_channel(encode(255, 0)), (std::vector{7, 9}));
}

TEST(Transparency, PremultipliedColourIsNotMultipliedAgain) {
  const std::vector<std::uint8_t> samples(2, 51);
  EXPECT_EQ(convert_samples(samples.data(), {{1, 1}, 2, 0, true})->data()[0], 153);
}

TEST(BitDepth, SbitRescalesLowAlignedSamples) {
  EXPECT_EQ(decode_red_channel(encode_16_bit_png(1023, 258, 10)), (std::vector{255, 64}));
  EXPECT_EQ(decode_red_channel(encode_16_bit_png(4095, 1029, 12)), (std::vector{255, 64}));
}

TEST(BitDepth, FullRangeSamplesAreNotRescaled) {
  EXPECT_EQ(decode_red_channel(encode_16_bit_png(65535, 258 << 6, 10)), (std::vector{255, 64}));
  // Nearly black images, scaled up from 10 and from 8 bits, and one that states its 16 bits.
  EXPECT_EQ(decode_red_channel(encode_16_bit_png(12 << 6, 4 << 6, 10)), (std::vector{3, 1}));
  EXPECT_EQ(decode_red_channel(encode_16_bit_png(3 * 257, 257)), (std::vector{3, 1}));
  EXPECT_EQ(decode_red_channel(encode_16_bit_png(1023, 258, 16)), (std::vector{4, 1}));
}

TEST(BitDepth, LowAlignedSamplesOfUnstatedDepthAreRejected) {
  for (const std::string& file : {encode_16_bit_png(4095, 258),
                                  "P5 2 1 65535\n" + encode_big_endian(4095, 2) + encode_big_endian(258, 2)})
    EXPECT_EQ(
        get_decode_error(file).rfind("the bit depth is ambiguous: the largest 16-bit sample is 4095,", 0),
        0U);
  EXPECT_EQ(decode_red_channel("P5 2 1 4095\n" + encode_big_endian(4095, 2) + encode_big_endian(1029, 2)),
            (std::vector{255, 64}));
}

TEST(ConvertSamples, RejectsAnInvalidLayout) {
  const std::uint8_t samples[8] = {};
  EXPECT_EQ(convert_samples(samples, {{1, 1}, 5}).error().message, "channel_count is 5; expected 1 to 4");
  EXPECT_FALSE(convert_samples(samples, {{2, 1}, 3, 5}));
  EXPECT_FALSE(convert_samples(samples, {{0, 1}}));
}

}  // namespace
}  // namespace snellen::test
