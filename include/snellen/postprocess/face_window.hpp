// A rotated and scaled window about a point of an image.
#pragma once

#include <cmath>

#include "snellen/image/align.hpp"

namespace snellen::detail {

class FaceWindow {
 public:
  /// @param scale  Image pixels per window pixel.
  /// @param roll   Clockwise, in radians.
  FaceWindow(Size size, Point centre, float scale, float roll)
      : middle_{static_cast<float>(size.width) / 2, static_cast<float>(size.height) / 2},
        centre_(centre),
        axis_{scale * std::cos(roll), scale * std::sin(roll)} {}

  Point to_image(Point point) const {
    const Point offset{point.x - middle_.x, point.y - middle_.y};
    return {centre_.x + axis_.x * offset.x - axis_.y * offset.y,
            centre_.y + axis_.y * offset.x + axis_.x * offset.y};
  }

  /// `pixels` has the window's size. @return False if the scale is degenerate.
  bool write_pixels(const ImageView& image, const ImageBuffer& pixels) const {
    // align_face() maps these points exactly onto its template.
    const float zoom = 2 * middle_.y / kAlignedFaceSide;
    Landmarks anchors = kArcFaceTemplate;
    for (Point& point : anchors)
      point = to_image({middle_.x + zoom * (point.x - kAlignedFaceSide / 2.0F), zoom * point.y});
    return static_cast<bool>(align_face(image, anchors, pixels));
  }

 private:
  Point middle_;
  Point centre_;
  Point axis_;
};

}  // namespace snellen::detail
