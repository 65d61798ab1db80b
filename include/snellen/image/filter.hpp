// The resampling filters.
#pragma once

namespace snellen {

enum class Filter {
  bilinear,     ///< Bit-identical to OpenCV's INTER_LINEAR.
  antialiased,  ///< A triangle filter whose support grows with the reduction factor, as Pillow's BILINEAR.
};

}  // namespace snellen
