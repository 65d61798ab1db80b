// The limits that an image file's header is checked against.
#pragma once

#include <algorithm>
#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/view.hpp"

namespace snellen {

struct DecodeLimits {
  /// The maximum of width * height. It is checked against the header, before any pixel is allocated.
  std::int64_t max_pixels = std::int64_t{1} << 28;

  /// Checks the `width` and `height` that a file's header states.
  /// @return Their Size; `bad_image` if one is under 1; or `too_large` past kMaxImageSide or `max_pixels`.
  [[gnu::cold]] Result<Size> check_size(std::int64_t width, std::int64_t height) const {
    const bool is_empty = std::min(width, height) <= 0;
    const bool has_valid_sides = !is_empty && std::max(width, height) <= kMaxImageSide;
    if (has_valid_sides && width * height <= max_pixels)
      return Size{static_cast<int>(width), static_cast<int>(height)};
    if (has_valid_sides) {
      return detail::make_error(
          ErrorCode::too_large,
          {"image size is ", width, "x", height, "; expected at most ", max_pixels, " pixels (max_pixels)"});
    }
    return detail::make_size_error(is_empty ? ErrorCode::bad_image : ErrorCode::too_large, width, height);
  }
};

}  // namespace snellen
