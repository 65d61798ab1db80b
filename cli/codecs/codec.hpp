// The interface of the optional decoders. SNELLEN_WEBP and the like are 1 for those in this build, or else 0.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string_view>

#include "snellen/core/bytes.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode_limits.hpp"
#include "snellen/image/image.hpp"

namespace snellen::cli {

struct EncodedImage {
  std::string_view bytes;
  std::string_view format;  ///< From identify_file_format().
  DecodeLimits limits;

  const std::uint8_t* data() const { return reinterpret_cast<const std::uint8_t*>(bytes.data()); }

  Error make_truncated_error() const {
    return {ErrorCode::bad_image, std::format("the {} file is truncated", format)};
  }
  Error make_corrupt_error(std::string_view cause) const {
    return {ErrorCode::bad_image, std::format("the {} file is corrupt: {}", format, cause)};
  }
  Error make_unsupported_error(std::string_view feature) const {
    return {ErrorCode::bad_image,
            std::format("the {} file uses an unsupported feature: {}", format, feature)};
  }
};

struct Codec {
  /// Loads the shared library, and checks that it can decode `format`.
  Status (*check)(std::string_view format);
  /// The first frame or the primary image, upright. Requires a successful check().
  Result<Image> (*decode)(const EncodedImage& file);
};

extern const Codec kGifCodec, kHeifCodec, kTiffCodec, kWebpCodec;

inline Error make_allocation_error() {
  return {ErrorCode::out_of_memory, "out of memory"};
}

/// A zero-filled buffer; as RGBA, it is transparent.
inline Result<Bytes> allocate_pixels(Size size, std::size_t bytes_per_pixel) {
  const auto pixel_count = static_cast<std::uint64_t>(size.width) * size.height;
  if (pixel_count > PTRDIFF_MAX / bytes_per_pixel) return make_allocation_error();
  Result<Bytes> pixels = Bytes::allocate(pixel_count * bytes_per_pixel);
  if (pixels) std::fill_n(pixels->data(), pixels->size(), 0);
  return pixels;
}

}  // namespace snellen::cli
