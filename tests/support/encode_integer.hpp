// Encodes integers as the bytes of a file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

namespace snellen::test {

inline std::string make_bytes(std::initializer_list<int> values) {
  std::string text;
  for (const int value : values) text += static_cast<char>(value);
  return text;
}

inline std::string encode_little_endian(std::uint64_t value, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

inline std::string encode_big_endian(std::uint64_t value, int count) {
  const std::string text = encode_little_endian(value, count);
  return {text.rbegin(), text.rend()};
}

}  // namespace snellen::test
