// Writes JPEGs whose 8x8 blocks are flat, which takes no transform and loses nothing.
#pragma once

#include <array>
#include <bitset>
#include <cstdlib>
#include <string>
#include <utility>

#include "support/encode_integer.hpp"
#include "support/test_image.hpp"

namespace snellen::test {

inline std::string encode_jpeg_segment(int marker, const std::string& data) {
  return make_bytes({0xFF, marker}) + encode_big_endian(data.size() + 2, 2) + data;
}

inline std::string encode_exif_segment(const std::string& block) {
  return encode_jpeg_segment(0xE1, "Exif" + make_bytes({0, 0}) + block);
}

struct JpegWriter {
  Size size{61, 37};
  int components = 3;  ///< Grey, RGB, or CMYK in Adobe's inverted form.
  bool progressive = false;
  int restart_interval = 0;
  std::string extra_segments;

  static int level(int column, int row, int component) {
    return (column * 83 + row * 47 + component * 101 + 9) % 256;
  }

  TestImage make_expected_image() const {
    return generate_image(size, [&](int x, int y, int c) {
      const int ink = level(x / 8, y / 8, components == 1 ? 0 : c);
      return components == 4 ? (ink * level(x / 8, y / 8, 3) + 127) / 255 : ink;
    });
  }

  std::string encode() const {
    std::string frame = make_bytes({8}) + encode_big_endian(size.height, 2) +
                        encode_big_endian(size.width, 2) + make_bytes({components});
    for (int c = 0; c < components; ++c) frame += make_bytes({c + 1, 0x11, 0});
    std::string out = make_bytes({0xFF, 0xD8}) + extra_segments;
    // Adobe's transform 0 says that the components are not YCbCr. A quantiser of 8 makes a DC step one level.
    out += encode_jpeg_segment(0xEE, "Adobe" + make_bytes({0, 100, 0, 0, 0, 0, 0}));
    out += encode_jpeg_segment(0xDB, make_bytes({0}) + std::string(64, 8));
    out += encode_jpeg_segment(progressive ? 0xC2 : 0xC0, frame);
    // A DC category is coded as itself in four bits. The only AC code is 0, the end of a block.
    out += encode_jpeg_segment(
        0xC4, make_bytes({0x00, 0, 0, 0, 9}) + std::string(12, 0) + make_bytes({0, 1, 2, 3, 4, 5, 6, 7, 8}));
    out += encode_jpeg_segment(0xC4, make_bytes({0x10, 1}) + std::string(16, 0));
    if (restart_interval > 0) out += encode_jpeg_segment(0xDD, encode_big_endian(restart_interval, 2));
    out += scan(0, components, 0, progressive ? 0 : 63);
    for (int c = 0; progressive && c < components; ++c) out += scan(c, 1, 1, 63);
    return out + make_bytes({0xFF, 0xD9});
  }

 private:
  static std::string encode_dc_difference(int difference) {
    int category = 0;
    while ((std::abs(difference) >> category) != 0) ++category;
    const int code =
        (category << category) + (difference < 0 ? difference + (1 << category) - 1 : difference);
    return std::bitset<12>(code).to_string().substr(8 - category);
  }

  static std::string pack_bits(std::string bits) {
    bits.resize(detail::round_up<std::size_t>(bits.size(), 8), '1');
    std::string out;
    for (std::size_t i = 0; i < bits.size(); i += 8) {
      out += static_cast<char>(std::stoi(bits.substr(i, 8), nullptr, 2));
      if (out.back() == '\xFF') out += '\0';
    }
    return out;
  }

  std::string scan(int first, int count, int first_coefficient, int last_coefficient) const {
    std::string header = make_bytes({count});
    for (int c = first; c < first + count; ++c) header += make_bytes({c + 1, 0});
    std::string out =
        encode_jpeg_segment(0xDA, header + make_bytes({first_coefficient, last_coefficient, 0}));
    std::string bits;
    std::array<int, 4> previous{};
    const int columns = detail::ceil_div(size.width, 8);
    for (int unit = 0; unit < columns * detail::ceil_div(size.height, 8); ++unit) {
      if (restart_interval > 0 && unit > 0 && unit % restart_interval == 0) {
        out +=
            pack_bits(std::exchange(bits, "")) + make_bytes({0xFF, 0xD0 + (unit / restart_interval - 1) % 8});
        previous = {};
      }
      for (int c = first; c < first + count; ++c) {
        const int dc = level(unit % columns, unit / columns, c) - 128;
        if (first_coefficient == 0) bits += encode_dc_difference(dc - std::exchange(previous[c], dc));
        if (last_coefficient > 0) bits += '0';
      }
    }
    return out + pack_bits(bits);
  }
};

}  // namespace snellen::test
