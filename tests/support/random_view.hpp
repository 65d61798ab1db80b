// Views of noise in any format and layout, each plane between guard pages.
#pragma once

#include <algorithm>
#include <array>

#include "snellen/image/view.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random.hpp"

namespace snellen::test {

/// Its planes have random gaps between rows, and some are stored bottom row first.
class RandomView {
 public:
  RandomView(Random& random, Size size, PixelFormat format) {
    detail::Planes planes{};
    for (std::size_t i = 0; i < detail::get_plane_count(format); ++i) {
      const std::ptrdiff_t row = detail::get_row_bytes(format, i, size.width);
      const std::ptrdiff_t stride = row + std::max(0, random.uniform_int(-8, 8));
      const std::ptrdiff_t last = stride * (i == 0 ? size.height - 1 : (size.height - 1) / 2);
      memory_[i] =
          GuardedBuffer(last + row, random.uniform_int(0, 3) == 0 ? GuardSide::before : GuardSide::after);
      std::uint8_t* const data = memory_[i].data();
      std::generate_n(data, last + row, [&] { return random.uniform_int(0, 255); });
      planes[i] = random.uniform_int(0, 3) == 0 ? Plane{data + last, -stride} : Plane{data, stride};
    }
    const auto matrix = static_cast<ColourMatrix>(random.uniform_int(0, 2));
    const auto range = static_cast<ColourRange>(random.uniform_int(0, 1));
    view_ = ImageView(size, format, planes[0], planes[1], planes[2]).with_colour(matrix, range);
  }

  const ImageView& view() const { return view_; }

 private:
  std::array<GuardedBuffer, 3> memory_;
  ImageView view_;
};

}  // namespace snellen::test
