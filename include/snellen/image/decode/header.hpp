// The result of validating an image file's structure, before any pixel is decoded.
#pragma once

#include <cstdint>

namespace snellen::detail {

struct ImageHeader {
  std::int64_t width = 0;  ///< As stored, before the orientation is applied.
  std::int64_t height = 0;
  int orientation = 1;  ///< The EXIF orientation, 1 to 8.
};

}  // namespace snellen::detail
