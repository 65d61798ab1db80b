// Writes BMP files.
#pragma once

#include <string>

#include "support/encode_integer.hpp"
#include "support/test_image.hpp"

namespace snellen::test {

struct BmpWriter {
  Size size;  ///< A negative height puts the top row first.
  int bits = 24;
  std::string rows;
  std::string palette{};  ///< Or anything else that comes between the header and the rows.
  int compression = 0;
  std::string header_tail{};  ///< What later versions add to the 40 bytes, masks first.

  std::string encode() const {
    return encode_with_header(encode_little_endian(40 + header_tail.size(), 4) +
                              encode_little_endian(size.width, 4) + encode_little_endian(size.height, 4) +
                              encode_little_endian(1, 2) + encode_little_endian(bits, 2) +
                              encode_little_endian(compression, 4) + std::string(20, 0) + header_tail);
  }

  /// Its palette has three bytes for a colour, not four.
  std::string encode_os2() const {
    return encode_with_header(encode_little_endian(12, 4) + encode_little_endian(size.width, 2) +
                              encode_little_endian(size.height, 2) + encode_little_endian(1, 2) +
                              encode_little_endian(bits, 2));
  }

 private:
  std::string encode_with_header(const std::string& header) const {
    const std::size_t start = 14 + header.size() + palette.size();
    return "BM" + encode_little_endian(start + rows.size(), 8) + encode_little_endian(start, 4) + header +
           palette + rows;
  }
};

inline std::string encode_bmp(const TestImage& test_image, bool top_first = false) {
  const auto [width, height] = test_image.size;
  std::string rows;
  for (int row = 0; row < height; ++row) {
    const int y = top_first ? row : height - 1 - row;
    for (int x = 0; x < width; ++x)
      rows += make_bytes({test_image.at(x, y, 2), test_image.at(x, y, 1), test_image.at(x, y, 0)});
    rows.resize(detail::round_up<std::size_t>(rows.size(), 4));
  }
  return BmpWriter{{width, top_first ? -height : height}, 24, rows}.encode();
}

}  // namespace snellen::test
