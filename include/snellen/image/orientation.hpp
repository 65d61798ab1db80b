// Reads and applies the EXIF orientation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "snellen/core/result.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/image.hpp"

namespace snellen {
namespace detail {

/// Precedes the TIFF header in a JPEG's APP1 segment, and in the PNG and WebP chunks of some writers.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

inline void flip_horizontally(Image& image) {
  for (int y = 0; y < image.size().height; ++y) {
    std::uint8_t* left = image.data() + y * image.stride();
    for (std::uint8_t* right = left + image.stride() - 3; left < right; left += 3, right -= 3) {
      std::swap_ranges(left, left + 3, right);
    }
  }
}

inline void flip_vertically(Image& image) {
  const std::ptrdiff_t stride = image.stride();
  std::uint8_t* top = image.data();
  for (std::uint8_t* bottom = top + (image.size().height - 1) * stride; top < bottom;
       top += stride, bottom -= stride) {
    std::swap_ranges(top, top + stride, bottom);
  }
}

/// Transposes `image` and flips the result along either axis, in one pass.
inline Result<Image> transpose_image(const Image& image, bool flip_x, bool flip_y) {
  const auto [height, width] = image.size();
  Result<Image> result = Image::allocate({width, height});
  if (!result) return result;
  const std::ptrdiff_t source_stride = flip_x ? -image.stride() : image.stride();
  const std::uint8_t* first_row = image.data() + (flip_x ? (width - 1) * image.stride() : 0);
  // The source rows of one column block stay in the cache while the block is written from top to bottom.
  constexpr std::ptrdiff_t kBlockWidth = 64;
  for (std::ptrdiff_t begin = 0; begin < width; begin += kBlockWidth) {
    const std::ptrdiff_t end = std::min<std::ptrdiff_t>(width, begin + kBlockWidth);
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      const std::uint8_t* column = first_row + 3 * (flip_y ? height - 1 - y : y);
      std::uint8_t* row = result->data() + y * result->stride();
      for (std::ptrdiff_t x = begin; x < end; ++x) std::memcpy(row + 3 * x, column + x * source_stride, 3);
    }
  }
  return result;
}

}  // namespace detail

/// Reads the Orientation tag of the EXIF block of `size` bytes at `data`, with or without its "Exif" prefix.
/// @return 1 to 8. A corrupt block, or one without the tag, gives 1 (upright), as in image viewers.
inline int read_exif_orientation(const void* data, std::size_t size) {
  const detail::ByteSpan block(data, size);
  const detail::ByteSpan tiff =
      block.subspan(block.matches(0, detail::kExifPrefix) ? detail::kExifPrefix.size() : 0);
  const bool is_little_endian = tiff.matches(0, "II");
  const auto read_integer = [&](std::uint64_t offset, int byte_count) {
    return is_little_endian ? tiff.read_little_endian(offset, byte_count)
                            : tiff.read_big_endian(offset, byte_count);
  };
  if ((!is_little_endian && !tiff.matches(0, "MM")) || read_integer(2, 2) != 42) return 1;

  // IFD0 is an entry count, then 12-byte entries: tag, type, count, value.
  constexpr std::uint32_t kOrientationTag = 0x0112;
  constexpr std::uint32_t kLongType = 4;
  const std::uint64_t directory = read_integer(4, 4);
  const std::uint32_t entry_count = read_integer(directory, 2);
  for (std::uint64_t i = 0, entry = directory + 2; i < entry_count && tiff.contains(entry, 12);
       ++i, entry += 12) {
    if (read_integer(entry, 2) != kOrientationTag) continue;
    const std::uint32_t value = read_integer(entry + 8, read_integer(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

/// Makes upright an `image` that was stored with the EXIF `orientation`. Orientations 1 to 4 work in place;
/// 5 to 8 transpose into a new buffer.
/// @return `invalid_argument` unless `orientation` is 1 to 8 and `image` is non-empty, or `out_of_memory`.
[[gnu::noinline]] inline Result<Image> apply_exif_orientation(Image image, int orientation) {
  if (const Status status = detail::check_range("orientation", orientation, 1, 8); !status)
    return status.error();
  if (const Status status = detail::check_size(image.size()); !status) return status.error();
  const bool flip_x = orientation % 4 >= 2;
  const bool flip_y = (orientation - 1) % 4 >= 2;
  if (orientation >= 5) return detail::transpose_image(image, flip_x, flip_y);
  if (flip_x) detail::flip_horizontally(image);
  if (flip_y) detail::flip_vertically(image);
  return image;
}

}  // namespace snellen
