// BMP's RLE4 and RLE8 compression.
#pragma once

#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/image/decode/byte_span.hpp"

namespace snellen::detail {

/// Reads element `position` of an array of 1-, 4- or 8-bit palette indices, most significant bits first.
inline std::uint32_t read_packed_index(ByteSpan bytes, std::uint64_t position, std::uint32_t bit_depth) {
  return (bytes[position * bit_depth / 8] >> (8 - bit_depth - position * bit_depth % 8)) &
         ((1U << bit_depth) - 1);
}

/// Calls `write_pixel(x, row, palette_index)` for each coded pixel, which may lie outside the image. Returns
/// whether the end-of-bitmap code was reached.
///
/// A code is a count and a byte to repeat. After a count of 0, that byte is an escape: end of row (0), end of
/// bitmap (1), a move by the next two bytes (2), or a count of literal pixels, which are padded to two bytes.
template <class WritePixel>
bool decode_bmp_rle(ByteSpan codes, std::uint32_t bit_depth, const WritePixel& write_pixel) {
  std::uint64_t x = 0;
  std::uint64_t row = 0;
  while (codes.contains(0, 2)) {
    const std::uint32_t count = codes[0];
    const std::uint32_t escape = codes[1];
    std::uint32_t code_size = 2;
    if (count > 0) {
      for (std::uint32_t i = 0; i < count; ++i)
        write_pixel(x++, row, read_packed_index(codes.subspan(1), i % (8 / bit_depth), bit_depth));
    } else if (escape == 0) {
      x = 0;
      ++row;
    } else if (escape == 1) {
      return true;
    } else if (escape == 2) {
      x += codes[2];
      row += codes[3];
      code_size += 2;
    } else {
      for (std::uint32_t i = 0; i < escape; ++i)
        write_pixel(x++, row, read_packed_index(codes.subspan(2), i, bit_depth));
      code_size += 2 * ceil_div(escape * bit_depth, 16U);
    }
    codes = codes.subspan(code_size);
  }
  return false;
}

}  // namespace snellen::detail
