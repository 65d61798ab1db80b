// Writes uncompressed PNG files.
#pragma once

#include <cstdint>
#include <string>

#include "snellen/core/crc32.hpp"
#include "support/encode_integer.hpp"
#include "support/test_image.hpp"

namespace snellen::test {

inline std::string encode_png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return encode_big_endian(data.size(), 4) + body +
         encode_big_endian(detail::crc32(reinterpret_cast<const std::uint8_t*>(body.data()), body.size()), 4);
}

/// A zlib stream of stored blocks.
inline std::string encode_zlib(const std::string& data) {
  std::string out = make_bytes({0x78, 0x01});
  for (std::size_t offset = 0; offset < data.size(); offset += 65535) {
    const std::string block = data.substr(offset, 65535);
    out += make_bytes({offset + 65535 >= data.size() ? 1 : 0}) + encode_little_endian(block.size(), 2) +
           encode_little_endian(~block.size(), 2) + block;
  }
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const char byte : data) {
    low = (low + static_cast<std::uint8_t>(byte)) % 65521;
    high = (high + low) % 65521;
  }
  return out + encode_big_endian(high, 2) + encode_big_endian(low, 2);
}

inline std::string encode_png(Size size, int depth, int colour_type, const std::string& zlib,
                              const std::string& chunks = "") {
  return "\x89PNG\r\n\x1A\n" +
         encode_png_chunk("IHDR", encode_big_endian(size.width, 4) + encode_big_endian(size.height, 4) +
                                      make_bytes({depth, colour_type, 0, 0, 0})) +
         chunks + encode_png_chunk("IDAT", zlib) + encode_png_chunk("IEND", "");
}

inline std::string encode_png(const TestImage& test_image, const std::string& chunks = "") {
  std::string rows;
  for (int y = 0; y < test_image.size.height; ++y) {
    const auto row = test_image.rgb.begin() + 3 * y * test_image.size.width;
    rows += '\0';
    rows.append(row, row + 3 * test_image.size.width);
  }
  return encode_png(test_image.size, 8, 2, encode_zlib(rows), chunks);
}

}  // namespace snellen::test
