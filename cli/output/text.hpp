// Numbers and names as text.
#pragma once

#include <string>
#include <string_view>

namespace snellen::cli {

inline constexpr int kScoreDecimals = 6;
inline constexpr int kPixelDecimals = 3;
inline constexpr int kTimeDecimals = 6;
inline constexpr int kAttributeDecimals = 5;

/// Removes the noise of a float that was widened to a double: 0.1F would print as 0.10000000149.
double round_to_decimals(double value, int decimals);

template <class Words>
std::string join_words(const Words& words, std::string_view separator) {
  std::string text;
  for (const auto& word : words) text.append(text.empty() ? "" : separator).append(word);
  return text;
}

/// Replaces with \xNN each byte that is invalid UTF-8, or is part of a terminal control character.
std::string escape_unprintable(std::string_view text);

}  // namespace snellen::cli
