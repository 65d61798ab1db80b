// Aligns a face to the ArcFace template, as face recognisers and quality models expect.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>

#include "snellen/core/compiler.hpp"
#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/buffer.hpp"
#include "snellen/image/kernels/dispatch.hpp"
#include "snellen/image/landmarks.hpp"
#include "snellen/image/view.hpp"
#include "snellen/image/warp/warp.hpp"

namespace snellen {

/// The side of the standard aligned crop.
inline constexpr int kAlignedFaceSide = 112;

/// InsightFace's positions of the landmarks in the standard aligned crop.
inline constexpr Landmarks kArcFaceTemplate{{{38.2946F, 51.6963F},
                                             {73.5318F, 51.5014F},
                                             {56.0252F, 71.7366F},
                                             {41.5493F, 92.3655F},
                                             {70.7299F, 92.2041F}}};

/// How an aligned crop lies in its source image.
struct Alignment {
  float scale = 1;          ///< Source pixels per crop pixel. Under 1, the face was enlarged.
  float roll = 0;           ///< The face's clockwise tilt in the source, -180 to 180 degrees.
  float outside_share = 0;  ///< The share of the crop that is outside the source, and so black: 0 to 1.
};

namespace detail {

/// Fits the least-squares similarity from `landmarks` to the template in a crop of `size`, and returns its
/// inverse.
inline Result<Similarity> fit_face_transform(const Landmarks& landmarks, Size size) {
  // This bound keeps every source coordinate of the crop within an int.
  constexpr float kMaxCoordinate = 4.0F * kMaxImageSide;
  constexpr double kCount = std::tuple_size_v<Landmarks>;
  Vector2 source_mean;
  Vector2 template_mean;
  for (std::size_t i = 0; i < landmarks.size(); ++i) {
    for (const float value : {landmarks[i].x, landmarks[i].y}) {
      if (is_finite(value) && std::abs(value) <= kMaxCoordinate) continue;
      return make_error(ErrorCode::invalid_argument,
                        {"a coordinate of landmark ", i, " is ", std::to_string(value),
                         "; expected a magnitude of at most ", 4 * kMaxImageSide});
    }
    source_mean = {source_mean.x + landmarks[i].x / kCount, source_mean.y + landmarks[i].y / kCount};
    template_mean = {template_mean.x + kArcFaceTemplate[i].x / kCount,
                     template_mean.y + kArcFaceTemplate[i].y / kCount};
  }
  // With centred points as complex numbers, the fit is t = z s, where z = sum(conj(s) t) / sum(|s|^2).
  double variance = 0;
  Vector2 covariance;
  for (std::size_t i = 0; i < landmarks.size(); ++i) {
    const Vector2 s{landmarks[i].x - source_mean.x, landmarks[i].y - source_mean.y};
    const Vector2 t{kArcFaceTemplate[i].x - template_mean.x, kArcFaceTemplate[i].y - template_mean.y};
    variance += s.x * s.x + s.y * s.y;
    covariance = {covariance.x + s.x * t.x + s.y * t.y, covariance.y + s.x * t.y - s.y * t.x};
  }
  const double zoom = static_cast<double>(size.height) / kAlignedFaceSide;
  const double norm = std::sqrt(covariance.x * covariance.x + covariance.y * covariance.y);
  const double scale = variance > 1e-6 && norm > 1e-6 ? variance / norm / zoom : 0;
  const double max_scale =
      std::min<double>(kMaxWarpScale, 64.0 * kMaxImageSide / std::max(size.width, size.height));
  if (scale <= 0 || scale > max_scale) {
    return make_error(
        ErrorCode::invalid_argument,
        {"the landmarks give a scale of ", std::to_string(scale),
         " source pixels per crop pixel; expected over 0 and at most ", static_cast<int>(max_scale)});
  }
  Similarity inverse{scale * covariance.x / norm, -scale * covariance.y / norm, 0, 0};
  const Vector2 mean = inverse.apply((template_mean.x - kAlignedFaceSide / 2.0) * zoom + size.width / 2.0,
                                     template_mean.y * zoom);
  inverse.tx = source_mean.x - mean.x;
  inverse.ty = source_mean.y - mean.y;
  return inverse;
}

/// The share of a crop of `size` that `transform` maps outside `source_size`, measured along each row's
/// centre line.
inline float compute_outside_share(const Similarity& transform, Size size, Size source_size) {
  double outside = 0;
  for (int y = 0; y < size.height; ++y) {
    double begin = 0;
    double end = size.width;
    const auto clip = [&](double start, double step, double limit) {
      if (std::abs(step) > 1e-12) {
        begin = std::max(begin, ((step > 0 ? 0 : limit) - start) / step);
        end = std::min(end, ((step > 0 ? limit : 0) - start) / step);
      } else if (start < 0 || start > limit) {
        end = 0;
      }
    };
    const Vector2 start = transform.apply(0, y + 0.5);
    clip(start.x, transform.a, source_size.width);
    clip(start.y, transform.b, source_size.height);
    outside += size.width - std::max(0.0, end - begin);
  }
  return static_cast<float>(outside / size.width / size.height);
}

}  // namespace detail

/// Writes the face at `landmarks` of `image` to `crop`, rotated, scaled and translated so that the landmarks
/// best match kArcFaceTemplate in the least-squares sense. A reduction is antialiased, and whatever is
/// outside `image` is black. It allocates nothing, and uses under 48 KB of stack.
/// @param landmarks  In the coordinates of `image`, after its rotation and cropping.
/// @param crop       Of any size. The template is scaled by its height and centred in its width, so 96x112 is
/// the
///                   other standard crop. It must not overlap `image` in memory.
/// @return The error of either image's check(), or `invalid_argument` if the landmarks are not finite,
/// coincide, or
///         need a reduction of over 4,096.
inline Result<Alignment> align_face(const ImageView& image, const Landmarks& landmarks,
                                    const ImageBuffer& crop) {
  if (const Status status = image.check(); !status) return status.error();
  if (const Status status = crop.check(); !status) return status.error();
  const Result<detail::Similarity> transform = detail::fit_face_transform(landmarks, crop.size);
  if (!transform) return transform.error();
  detail::SimilarityWarp(image, *transform, crop, detail::get_image_kernels())
      .write_rect(detail::to_rect(crop.size));
  constexpr double kDegreesPerRadian = 57.29577951308232;
  return Alignment{static_cast<float>(transform->get_scale()),
                   static_cast<float>(std::atan2(transform->b, transform->a) * kDegreesPerRadian),
                   detail::compute_outside_share(*transform, crop.size, image.size())};
}

}  // namespace snellen
