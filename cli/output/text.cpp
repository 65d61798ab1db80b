#include "output/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <format>
#include <utility>

namespace snellen::cli {
namespace {

bool is_printable(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 5> kUnprintableRanges{{
      {0x00, 0x1f},      // C0 controls
      {0x7f, 0x9f},      // delete and C1 controls
      {0x2028, 0x202e},  // line breaks and direction overrides
      {0x2066, 0x2069},  // direction isolates
      {0xd800, 0xdfff},  // surrogates
  }};
  return code <= 0x10ffff && std::ranges::none_of(kUnprintableRanges, [code](const auto& range) {
           return code >= range.first && code <= range.second;
         });
}

/// The length in bytes of the first character, or 0 if it is malformed or not printable.
std::size_t get_printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return is_printable(lead) ? 1 : 0;

  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const unsigned char continuation : text.substr(1, length - 1)) {
    if ((continuation & 0xc0) != 0x80) return 0;
    code = code << 6 | (continuation & 0x3f);
  }
  constexpr std::array<char32_t, 5> kMinCodeByLength{0, 0, 0x80, 0x800, 0x10000};
  return code >= kMinCodeByLength[length] && is_printable(code) ? length : 0;
}

}  // namespace

double round_to_decimals(double value, int decimals) {
  const double scale = std::pow(10.0, decimals);
  return std::round(value * scale) / scale;
}

std::string escape_unprintable(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    if (const std::size_t length = get_printable_length(text)) {
      escaped += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      escaped += std::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    }
  }
  return escaped;
}

}  // namespace snellen::cli
