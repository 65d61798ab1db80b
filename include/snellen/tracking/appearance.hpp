// A small copy of a face, which tells neighbouring faces apart over a second or two. It does not
// recognise people.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "snellen/postprocess/box_metrics.hpp"
#include "snellen/postprocess/face_window.hpp"
#include "snellen/tracking/correlation.hpp"

namespace snellen::detail {

struct Appearance {
  static constexpr Size kSize{6, 8};

  std::array<std::uint8_t, 3 * kSize.area()> rgb;

  /// It follows the box, which jitters less than the landmarks do, and holds little background.
  /// @return False if the box is degenerate.
  bool extract(const ImageView& image, const Box& box) {
    const FaceWindow window(kSize, get_centre(box), 1.05F * get_longer_side(box) / kSize.height, 0);
    return window.write_pixels(image, {rgb.data(), kSize});
  }

  /// 0 for the same pixels at any exposure, and 1 for uncorrelated ones. Each channel is correlated alone,
  /// since the hue of skin would make any two faces alike.
  float compute_distance(const Appearance& other) const {
    float sum = 0;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      Correlation correlation;
      for (std::size_t i = channel; i < rgb.size(); i += 3) correlation.add(rgb[i], other.rgb[i]);
      sum += correlation.get_coefficient(static_cast<double>(kSize.area()));
    }
    return 1 - sum / 3;
  }
};

}  // namespace snellen::detail
