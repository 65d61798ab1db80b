// The brightness and the sharpness of an aligned face.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/align.hpp"

namespace snellen {

struct FaceMetrics {
  /// The mean luma of the brightest quarter of the face, 0 to 1. Highlights and the whites of the eyes follow
  /// the exposure more closely than the mean does, which is mostly skin tone.
  float brightness = 0;
  /// The ratio of second to first differences of luma, along the axis where it is lower, 0 to 1. It is
  /// independent of contrast, and so of exposure and skin tone.
  float sharpness = 0;
};

namespace detail {

/// From the eyebrows to the mouth of the standard crop, without the background and most of the hair.
inline constexpr Rect kInnerFace{28, 36, 56, 64};

/// The luma of kInnerFace, averaged over 2x2 pixels so that sensor noise does not pass for detail.
struct FaceLuma {
  static constexpr int kWidth = kInnerFace.width / 2;
  static constexpr int kHeight = kInnerFace.height / 2;
  static constexpr int kFractionBits = 2;

  std::array<std::int32_t, std::size_t{kWidth} * kHeight> samples;
};

inline FaceLuma extract_face_luma(const ImageView& crop) {
  std::array<std::uint8_t, 3 * kInnerFace.size().area()> rgb;
  const ImageBuffer buffer{rgb.data(), kInnerFace.size()};
  const double scale = static_cast<double>(crop.size().height) / kAlignedFaceSide;
  const Similarity transform{scale, 0,
                             crop.size().width / 2.0 + (kInnerFace.x - kAlignedFaceSide / 2.0) * scale,
                             kInnerFace.y * scale};
  SimilarityWarp(crop, transform, buffer, get_image_kernels()).write_rect(to_rect(buffer.size));

  FaceLuma luma;
  for (int y = 0; y < FaceLuma::kHeight; ++y) {
    const std::uint8_t* upper = buffer.get_row(2 * y);
    const std::uint8_t* lower = buffer.get_row(2 * y + 1);
    for (int x = 0; x < FaceLuma::kWidth; ++x, upper += 6, lower += 6) {
      const auto sum = [&](int c) { return upper[c] + upper[c + 3] + lower[c] + lower[c + 3]; };
      // BT.601's weights, with 8 fraction bits.
      luma.samples[y * FaceLuma::kWidth + x] = (77 * sum(0) + 150 * sum(1) + 29 * sum(2) + 128) >> 8;
    }
  }
  return luma;
}

inline float compute_brightness(const FaceLuma& luma) {
  constexpr int kWhite = 255 << FaceLuma::kFractionBits;
  constexpr int kBrightestCount = FaceLuma::kWidth * FaceLuma::kHeight / 4;
  std::array<std::uint16_t, kWhite + 1> histogram{};
  for (const std::int32_t sample : luma.samples) ++histogram[sample];
  int sum = 0;
  for (int level = kWhite, remaining = kBrightestCount; remaining > 0; --level) {
    const int count = std::min<int>(histogram[level], remaining);
    sum += count * level;
    remaining -= count;
  }
  return static_cast<float>(sum) / (kWhite * kBrightestCount);
}

/// Along the axis whose samples are `step` apart. (a - b)^2 <= 2 (a^2 + b^2), so the result is at most 1.
inline float compute_sharpness(const FaceLuma& luma, int step) {
  std::int64_t second_difference_energy = 0;
  std::int64_t first_difference_energy = 0;
  for (int y = 1; y < FaceLuma::kHeight - 1; ++y) {
    for (int i = y * FaceLuma::kWidth + 1; i < (y + 1) * FaceLuma::kWidth - 1; ++i) {
      const int backward = luma.samples[i] - luma.samples[i - step];
      const int forward = luma.samples[i + step] - luma.samples[i];
      second_difference_energy += (forward - backward) * (forward - backward);
      first_difference_energy += forward * forward + backward * backward;
    }
  }
  return std::sqrt(static_cast<float>(second_difference_energy) /
                   static_cast<float>(2 * first_difference_energy + 1));
}

}  // namespace detail

/// Measures the face in `aligned_crop`, an output of align_face(). A crop of another size than 112x112 is
/// measured as if resized to that. It allocates nothing, and uses under 64 KB of stack.
/// @return The error of `aligned_crop.check()`, or `too_large` if it is over 458,752 pixels high.
inline Result<FaceMetrics> measure_face(const ImageView& aligned_crop) {
  if (const Status status = aligned_crop.check(); !status) return status.error();
  constexpr int kMaxHeight = detail::kMaxWarpScale * kAlignedFaceSide;
  if (aligned_crop.size().height > kMaxHeight)
    return detail::make_error(ErrorCode::too_large, {"crop height is ", aligned_crop.size().height,
                                                     "; expected at most ", kMaxHeight});
  const detail::FaceLuma luma = detail::extract_face_luma(aligned_crop);
  return FaceMetrics{detail::compute_brightness(luma),
                     std::min(detail::compute_sharpness(luma, 1),
                              detail::compute_sharpness(luma, detail::FaceLuma::kWidth))};
}

}  // namespace snellen
