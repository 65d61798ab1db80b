#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "decode_helpers.hpp"

namespace snellen::test {
namespace {

std::string replace_marker_with_comment(std::string file, const std::string& marker) {
  for (std::size_t at = file.find(marker); at != std::string::npos; at = file.find(marker))
    file[at + 1] = '\xFE';
  return file;
}

TEST(InvalidFiles, EveryTruncationIsRejected) {
  EXPECT_EQ(get_decode_error(""), "the file is empty");
  for (const std::string& file : make_valid_images()) {
    EXPECT_EQ(get_decode_error(file), "accepted");
    // A JPEG is complete without its EOI marker.
    const std::size_t required_size = file.size() - (file[0] == '\xFF' ? 2 : 0);
    for (std::size_t size = 1; size < required_size; ++size) {
      const std::string message = get_decode_error(file.substr(0, size));
      EXPECT_NE(message, "accepted");
      EXPECT_TRUE(size < 8 || message.find("is truncated") != std::string::npos) << size << ": " << message;
    }
  }
}

TEST(InvalidFiles, HalfAJpegIsRejectedEvenWithAnEndMarker) {
  for (const int restart_interval : {0, 4}) {
    const std::string file = JpegWriter{{64, 64}, 3, false, restart_interval, ""}.encode();
    for (std::size_t size = file.find("\xFF\xDA") + 14; size < file.size() - 24; ++size) {
      EXPECT_EQ(get_decode_error(file.substr(0, size) + "\xFF\xD9"), "the JPEG file is truncated") << size;
    }
  }
}

TEST(InvalidFiles, AProgressiveJpegIsRejectedWithoutItsLastScans) {
  const std::string file = JpegWriter{{64, 64}, 3, true, 0, ""}.encode();
  for (std::size_t size = file.find("\xFF\xDA"); size < file.rfind("\xFF\xDA") + 10; ++size)
    EXPECT_NE(get_decode_error(file.substr(0, size) + "\xFF\xD9"), "accepted") << size;
  // The last byte of a scan's header says how many low bits it leaves to later scans.
  std::string coarse = file;
  coarse[file.rfind("\xFF\xDA") + 9] = 1;
  EXPECT_EQ(get_decode_error(coarse), "the JPEG file is corrupt: a scan is missing");
}

TEST(InvalidFiles, ASmallJpegCannotCauseUnboundedWork) {
  std::string huge = JpegWriter{}.encode();
  huge.replace(huge.find("\xFF\xC0") + 5, 4, encode_big_endian(16000, 2) + encode_big_endian(16000, 2));
  EXPECT_EQ(get_decode_error(huge, {0}), "the JPEG file is truncated");

  std::string file = JpegWriter{{8, 8}, 1, true, 0, ""}.encode();
  const std::size_t offset = file.find("\xFF\xDA");
  const std::string dc_scan = file.substr(offset, file.rfind("\xFF\xDA") - offset);
  for (int scan_count = 2; scan_count < 100; ++scan_count) file.insert(offset, dc_scan);
  EXPECT_EQ(get_decode_error(file), "accepted");
  EXPECT_EQ(get_decode_error(file.insert(offset, dc_scan)), "the JPEG file has more than 100 scans");
}

TEST(InvalidFiles, JpegErrorNamesTheCause) {
  const std::string file = JpegWriter{}.encode();
  const std::size_t frame = file.find("\xFF\xC0");
  const auto replace_byte = [&](std::size_t at, int value) {
    return std::string(file).replace(at, 1, make_bytes({value}));
  };
  const std::string unsupported = "the JPEG file uses an unsupported feature: ";
  EXPECT_EQ(get_decode_error(replace_byte(frame + 1, 0xC9)), unsupported + "arithmetic coding");
  EXPECT_EQ(get_decode_error(replace_byte(frame + 1, 0xC3)), unsupported + "lossless or hierarchical coding");
  EXPECT_EQ(get_decode_error(replace_byte(frame + 4, 12)), unsupported + "12-bit samples");
  EXPECT_EQ(get_decode_error(replace_byte(frame + 11, 0x31).replace(frame + 14, 1, make_bytes({0x21}))),
            unsupported + "a non-integer subsampling ratio");
  EXPECT_EQ(
      get_decode_error(replace_marker_with_comment(JpegWriter{{8, 8}, 4, false, 0, ""}.encode(), "\xFF\xEE")),
      unsupported + "CMYK without an Adobe segment");
  EXPECT_EQ(get_decode_error(replace_byte(file.find("\xFF\xDA") + 6, 0x20)),
            "the JPEG file is corrupt: a Huffman table is missing");
  EXPECT_EQ(get_decode_error(replace_marker_with_comment(file, "\xFF\xDB")),
            "the JPEG file is corrupt: a quantization table is missing");
  EXPECT_EQ(get_decode_error(replace_marker_with_comment(file, "\xFF\xDA")),
            "the JPEG file is corrupt: a scan is missing");
  const std::string table =
      encode_jpeg_segment(0xC4, make_bytes({0}) + std::string(16, 20) + std::string(320, 0));
  EXPECT_EQ(get_decode_error(JpegWriter{{8, 8}, 1, false, 0, table}.encode()),
            "the JPEG file is corrupt: a Huffman table's code count is 320; expected at most 256");
}

TEST(InvalidFiles, OtherErrorsNameTheCause) {
  std::string png = encode_png(make_noise_image({4, 3}));
  png[png.find("IDAT") + 15] ^= 1;
  EXPECT_EQ(get_decode_error(png), "the PNG file is corrupt: a chunk's CRC does not match");
  EXPECT_EQ(get_decode_error(encode_png({4, 3}, 8, 2, encode_zlib("short"))),
            "the PNG file is corrupt: not enough pixels");
  EXPECT_EQ(get_decode_error(encode_png({0, 3}, 8, 2, encode_zlib("x"))),
            "image size is 0x3; expected 1 to 1048576 pixels per side");
  EXPECT_EQ(get_decode_error(encode_png({1, 1}, 8, 3, encode_zlib("xx"), encode_png_chunk("PLTE", "xx"))),
            "the PNG file is corrupt: the PLTE length is 2; expected a multiple of 3 from 3 to 768");
  EXPECT_EQ(get_decode_error(encode_png(make_noise_image({1, 1}), encode_png_chunk("\x1B[2J", ""))),
            "the PNG file uses an unsupported feature: an unknown critical chunk");
  EXPECT_EQ(get_decode_error(BmpWriter{{1, 1}, 24, "jpeg", "", 4}.encode()),
            "the BMP file uses an unsupported feature: compression 4 at bit depth 24");
  EXPECT_EQ(get_decode_error(BmpWriter{{1, 1}, 8, "rows"}.encode()),
            "the BMP file is corrupt: the palette is missing");
  EXPECT_EQ(get_decode_error(BmpWriter{{1, 1}, 32, "rows", std::string(12, 0), 3}.encode()),
            "the BMP file is corrupt: a colour mask is missing or zero");
  EXPECT_EQ(get_decode_error("P5 1 1 0\nx"), "the PNM file is corrupt: maxval is 0; expected 1 to 65535");
  EXPECT_EQ(get_decode_error("P5 1 1 15\nx"),
            "the PNM file is corrupt: a sample is 120; expected at most 15");
  EXPECT_EQ(decode_image(nullptr, 5).error().code, ErrorCode::invalid_argument);
}

TEST(InvalidFiles, APngMayNotInflateFarPastItsSize) {
  // One block of fixed codes: a zero, then "copy 258 bytes from 1 back" in 13 bits, over and over.
  std::string bits =
      "110"
      "00110000";
  for (int i = 0; i < 2000; ++i)
    bits +=
        "11000101"
        "00000";
  std::string zlib = make_bytes({0x78, 0x01}) + std::string(bits.size() / 8 + 8, 0);
  for (std::size_t i = 0; i < bits.size(); ++i)
    zlib[2 + i / 8] += static_cast<char>((bits[i] - '0') << (i % 8));
  EXPECT_EQ(get_decode_error(encode_png({1, 1}, 8, 0, zlib)),
            "the PNG file is corrupt: the decompressed data is larger than the image");
}

TEST(InvalidFiles, ThePixelLimitIsCheckedFromTheHeader) {
  for (const std::string& file : make_valid_images()) {
    const std::int64_t pixels = decode_valid(file).size.area();
    EXPECT_TRUE(decode_guarded(file, {pixels}));
    EXPECT_EQ(decode_guarded(file, {pixels - 1}).error().code, ErrorCode::too_large);
  }
  EXPECT_EQ(get_decode_error(encode_png({20000, 20000}, 8, 2, "")),
            "image size is 20000x20000; expected at most 268435456 pixels (max_pixels)");
  EXPECT_EQ(get_decode_error(encode_png({-1, -1}, 8, 2, "")),
            "image size is 4294967295x4294967295; expected 1 to 1048576 pixels per side");
}

TEST(InvalidFiles, OtherFormatsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> files{
      {"RIFF....WEBPVP8 ", "WebP"},
      {encode_big_endian(24, 4) + "ftypheic....mif1heic", "HEIC"},
      {encode_big_endian(24, 4) + "ftypmif1....mif1avif", "AVIF"},
      {"II" + encode_little_endian(42, 2), "TIFF"},
      {"MM" + encode_big_endian(42, 2), "TIFF"},
      {"GIF89a", "GIF"},
      {"<!DOCTYPE html>", "HTML"},
      {"version https://git-lfs", "a Git LFS pointer"},
      {"BMX bikes are not images", "not an image of a known format"}};
  for (const auto& [start, name] : files) {
    EXPECT_EQ(get_decode_error(start), "the file is " + name + "; expected JPEG, PNG, BMP or PNM");
  }
}

// Only the parsers that come before stb_image, which is not clean under a sanitizer on corrupted pixel data.
TEST(InvalidFiles, RandomCorruptionIsSafeToInspect) {
  std::mt19937 random(5);
  for (const std::string& file : make_valid_images()) {
    for (int trial = 0; trial < 500; ++trial) {
      std::string corrupted = file;
      for (int i = 0; i < 3; ++i) corrupted[random() % corrupted.size()] = static_cast<char>(random());
      EXPECT_FALSE(decode_guarded(corrupted, {0}));
    }
  }
}

}  // namespace
}  // namespace snellen::test
