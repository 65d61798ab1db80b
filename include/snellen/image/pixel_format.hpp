// Pixel memory layouts and YUV colour spaces.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "snellen/core/geometry.hpp"

namespace snellen {

/// Eight bits per sample, named in memory order.
enum class PixelFormat {
  rgb,
  bgr,
  rgba,  ///< Alpha is ignored.
  bgra,  ///< Alpha is ignored.
  grey,
  nv12,  ///< A Y plane, then a plane of interleaved U and V at half the width and height.
  nv21,  ///< As nv12, with V first.
  i420,  ///< A Y plane, then U and V planes at half the width and height.
  yuyv,  ///< One plane: Y U Y V for each pair of pixels.
};

/// The enumerator's name, or "unknown".
inline const char* to_string(PixelFormat format) {
  constexpr std::array kNames{"rgb", "bgr", "rgba", "bgra", "grey", "nv12", "nv21", "i420", "yuyv"};
  const auto index = static_cast<std::size_t>(format);
  return index < kNames.size() ? kNames[index] : "unknown";
}

/// The ITU-R recommendation that defines the YUV to RGB matrix.
enum class ColourMatrix { bt601, bt709, bt2020 };

enum class ColourRange {
  limited,  ///< Y from 16 to 235, as in most video.
  full,     ///< Y from 0 to 255, as in JPEG.
};

struct Plane {
  const std::uint8_t* data = nullptr;  ///< The top row.
  std::ptrdiff_t stride = 0;           ///< Bytes between row starts. 0 means that rows have no padding.
};

namespace detail {

using Planes = std::array<Plane, 3>;

constexpr bool is_yuv(PixelFormat format) {
  return format >= PixelFormat::nv12;
}

constexpr bool is_blue_first(PixelFormat format) {
  return format == PixelFormat::bgr || format == PixelFormat::bgra;
}

constexpr std::size_t get_plane_count(PixelFormat format) {
  if (format == PixelFormat::i420) return 3;
  return format == PixelFormat::nv12 || format == PixelFormat::nv21 ? 2 : 1;
}

/// Bytes between adjacent pixels of plane 0.
constexpr std::ptrdiff_t get_pixel_stride(PixelFormat format) {
  if (format == PixelFormat::rgb || format == PixelFormat::bgr) return 3;
  if (format == PixelFormat::rgba || format == PixelFormat::bgra) return 4;
  return format == PixelFormat::yuyv ? 2 : 1;
}

/// The size of one row of `plane`, without padding. In a YUV row of odd width, the last pixel has a complete
/// chroma pair.
constexpr std::ptrdiff_t get_row_bytes(PixelFormat format, std::size_t plane, std::ptrdiff_t width) {
  const auto pair_count = ceil_div<std::ptrdiff_t>(width, 2);
  if (plane > 0) return format == PixelFormat::i420 ? pair_count : 2 * pair_count;
  return format == PixelFormat::yuyv ? 4 * pair_count : get_pixel_stride(format) * width;
}

}  // namespace detail
}  // namespace snellen
