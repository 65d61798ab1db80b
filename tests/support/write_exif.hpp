// Writes an EXIF block.
#pragma once

#include <string>

#include "support/encode_integer.hpp"

namespace snellen::test {

/// A directory with another tag before the orientation.
inline std::string encode_exif(int orientation, bool little_endian) {
  const auto number = little_endian ? encode_little_endian : encode_big_endian;
  const auto entry = [&](int tag, int value) {
    return number(tag, 2) + number(3, 2) + number(1, 4) + number(value, 2) + number(0, 2);
  };
  return (little_endian ? "II" : "MM") + number(42, 2) + number(8, 4) + number(2, 2) + entry(0x0100, 3) +
         entry(0x0112, orientation) + number(0, 4);
}

}  // namespace snellen::test
