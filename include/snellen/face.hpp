// A face: its position, its quality, and the reasons for a low quality.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/align.hpp"
#include "snellen/image/landmarks.hpp"
#include "snellen/image/resize.hpp"

namespace snellen {

/// Angles are in degrees. Yaw, pitch and occlusion need a scorer with attributes, and roll needs landmarks.
struct FaceAttributes {
  std::optional<float> yaw{};        ///< Positive if the nose points to the aligned crop's right.
  std::optional<float> pitch{};      ///< Positive if the face looks down.
  std::optional<float> roll{};       ///< Clockwise in the image, -180 to 180.
  std::optional<float> occlusion{};  ///< The occluded share of the face, 0 to 1.
  float brightness = 0;              ///< 0 to 1, as measure_face() gives it.
  float sharpness = 0;               ///< 0 to 1, as measure_face() gives it.
};

enum class Defect { too_small, too_dark, too_bright, blurred, occluded, turned_away, out_of_frame };

inline constexpr std::array<Defect, 7> kAllDefects{Defect::too_small,   Defect::too_dark, Defect::too_bright,
                                                   Defect::blurred,     Defect::occluded, Defect::turned_away,
                                                   Defect::out_of_frame};

/// @return The enumerator's name.
constexpr const char* to_string(Defect defect) {
  constexpr std::array<const char*, kAllDefects.size()> kNames{
      "too_small", "too_dark", "too_bright", "blurred", "occluded", "turned_away", "out_of_frame"};
  return kNames[static_cast<std::size_t>(defect)];
}

/// A set of defects.
class Defects {
 public:
  constexpr bool contains(Defect defect) const { return (bits_ & to_bit(defect)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr void insert(Defect defect) { bits_ |= to_bit(defect); }

  friend constexpr bool operator==(Defects a, Defects b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(Defects a, Defects b) { return !(a == b); }

 private:
  static constexpr unsigned to_bit(Defect defect) { return 1U << static_cast<unsigned>(defect); }

  unsigned bits_ = 0;
};

/// A face has a defect if it is past that defect's threshold.
struct DefectThresholds {
  float min_size = 40;             ///< too_small: the box's longer side, in source pixels.
  float min_brightness = 0.15F;    ///< too_dark.
  float max_brightness = 0.95F;    ///< too_bright.
  float min_sharpness = 0.4F;      ///< blurred.
  float max_occlusion = 0.2F;      ///< occluded.
  float max_yaw = 40;              ///< turned_away: degrees to either side.
  float max_pitch = 30;            ///< turned_away: degrees up or down.
  float max_outside_share = 0.1F;  ///< out_of_frame: the share of the face that is outside the image.

  /// @return `invalid_argument`, naming the threshold, if a size or an angle is negative or not finite, or
  /// another threshold is outside 0 to 1.
  Status check() const {
    for (const auto& [name, value] :
         {std::pair{"min_size", min_size}, {"max_yaw", max_yaw}, {"max_pitch", max_pitch}}) {
      if (!detail::is_finite(value) || value < 0)
        return detail::make_error(ErrorCode::invalid_argument,
                                  {name, " is ", std::to_string(value), "; expected 0 or more"});
    }
    for (const auto& [name, value] : {std::pair{"min_brightness", min_brightness},
                                      {"max_brightness", max_brightness},
                                      {"min_sharpness", min_sharpness},
                                      {"max_occlusion", max_occlusion},
                                      {"max_outside_share", max_outside_share}}) {
      if (Status status = detail::check_fraction(name, value); !status) return status;
    }
    return {};
  }
};

struct Face {
  Box box;  ///< The detector's, in the pixels of the image that was given.
  float confidence = 0;
  float quality = 0;  ///< 0 (worst) to 1.
  std::optional<Landmarks>
      landmarks{};  ///< Unset if the detector has none. They are not clipped to the image.
  FaceAttributes attributes{};
  Defects defects{};
};

/// @return The region of an image of size `image` that DFQA should see for the box `face`: a square with
/// about the margin of an aligned crop. At an edge it is shifted inwards, and it is clipped only where the
/// image is smaller.
inline Rect face_crop(const Box& face, Size image) {
  constexpr float kScale = 1.15F;
  const float side = std::round(kScale * std::max(face.width(), face.height()));
  // fmin and fmax keep the cast defined for a NaN too. The clamp holds where -ffast-math has undone that.
  const auto clamp_to_int = [](float value, int minimum, int maximum) {
    return std::clamp(static_cast<int>(std::fmin(std::fmax(value, 0.0F), float{kMaxImageSide})), minimum,
                      std::max(minimum, maximum));
  };
  const Size size{clamp_to_int(side, 1, image.width), clamp_to_int(side, 1, image.height)};
  return {clamp_to_int(std::round((face.x1 + face.x2 - size.width) / 2), 0, image.width - size.width),
          clamp_to_int(std::round((face.y1 + face.y2 - size.height) / 2), 0, image.height - size.height),
          size.width, size.height};
}

/// Writes the pixels of `face` in `image` to `crop`: by align_face() if it has landmarks, and otherwise
/// face_crop()'s square resized, which allocates scratch memory.
/// @return The error of align_face() or of resize_image().
inline Status crop_face(const ImageView& image, const Face& face, const ImageBuffer& crop) {
  if (!face.landmarks) return resize_image(image.region(face_crop(face.box, image.size())), crop);
  const Result<Alignment> alignment = align_face(image, *face.landmarks, crop);
  return alignment ? Status{} : alignment.error();
}

}  // namespace snellen
