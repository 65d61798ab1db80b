// A small file of each kind, for the tests to corrupt and as fuzzer seeds.
#pragma once

#include <string>
#include <vector>

#include "support/write_bmp.hpp"
#include "support/write_exif.hpp"
#include "support/write_jpeg.hpp"
#include "support/write_png.hpp"

namespace snellen::test {

inline std::vector<std::string> make_valid_images() {
  const TestImage test_image = make_noise_image({4, 3});
  const std::string colours = make_bytes({3, 2, 1, 0, 6, 5, 4, 0});
  const std::string masks =
      encode_little_endian(0xF800, 4) + encode_little_endian(0x07E0, 4) + encode_little_endian(0x001F, 4);
  return {
      JpegWriter{}.encode(),
      JpegWriter{{20, 20}, 3, false, 2, ""}.encode(),
      JpegWriter{{9, 17}, 1, false, 0, encode_exif_segment(encode_exif(6, true))}.encode(),
      JpegWriter{{17, 9}, 4, true, 0, encode_exif_segment(encode_exif(3, false))}.encode(),
      encode_png(test_image),
      encode_png(test_image, encode_png_chunk("eXIf", encode_exif(7, false))),
      encode_png({2, 1}, 4, 3, encode_zlib(make_bytes({0, 0x10})),
                 encode_png_chunk("PLTE", make_bytes({1, 2, 3, 4, 5, 6}))),
      encode_png({1, 1}, 16, 4, encode_zlib(make_bytes({0, 100, 2, 3, 4})), encode_png_chunk("IDAT", "")),
      encode_bmp(test_image),
      BmpWriter{{2, -1}, 16, make_bytes({1, 2, 3, 4}), masks, 3}.encode(),
      BmpWriter{{32, 1}, 1, make_bytes({1, 2, 3, 4}), colours}.encode_os2(),
      BmpWriter{{4, 2}, 8, make_bytes({4, 1, 0, 0, 0, 3, 1, 0, 1, 0, 0, 2, 1, 0, 0, 1}), colours, 1}.encode(),
      BmpWriter{{4, 1}, 4, make_bytes({4, 0x10, 0, 1}), colours, 2}.encode(),
      "P6 4 3 255\n" + std::string(36, 'x'),
      "P5 4 3 1000\n" + std::string(24, 1),
      "P4 9 2\n" + std::string(4, 'x'),
      "P2 2 2 255 # a comment\n10 200 30 145\n"};
}

}  // namespace snellen::test
