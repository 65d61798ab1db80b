// The BMP decoder. stb_image's accepts truncated files, reads missing palette entries from uninitialised
// memory, and from 2.28 misplaces pixel data that does not directly follow the header.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode/bmp_rle.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/errors.hpp"
#include "snellen/image/decode/header.hpp"
#include "snellen/image/image.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::detail {

/// The file is a 14-byte file header, an info header that starts with its own size, channel masks or a
/// palette, and the pixel data.
class BmpDecoder {
 public:
  explicit BmpDecoder(ByteSpan file)
      : file_(file),
        pixel_offset_(file.read_little_endian(10, 4)),
        info_size_(file.read_little_endian(14, 4)),
        is_os2_(info_size_ == 12),
        width_(read_dimension(0)),
        height_(read_dimension(1)),
        bit_depth_(file.read_little_endian(is_os2_ ? 24 : 28, 2)),
        compression_(is_os2_ ? kUncompressed : file.read_little_endian(30, 4)),
        palette_(file.subspan(0, pixel_offset_).subspan(14 + info_size_)),
        pixels_(file.subspan(pixel_offset_)) {}

  [[gnu::cold]] Result<ImageHeader> read_header() const {
    if (!file_.contains(0, 18) || !file_.contains(14, info_size_)) return make_truncated_image_error("BMP");
    if (!is_os2_ && info_size_ < 40)
      return make_unsupported_image_error("BMP", "an info header of ", info_size_, " bytes");
    if (!is_compression_supported()) {
      return make_unsupported_image_error("BMP", "compression ", compression_, " at bit depth ", bit_depth_);
    }
    const ImageHeader header{width_, std::abs(height_)};
    if (width_ <= 0 || height_ == 0) return header;  // The caller reports an empty size.
    if (pixel_offset_ < 14 + info_size_)
      return make_corrupt_image_error("BMP", "the pixel data overlaps the header");
    if (!has_all_rows()) return make_truncated_image_error("BMP");
    if (bit_depth_ <= 8 && palette_.empty()) return make_corrupt_image_error("BMP", "the palette is missing");
    if (compression_ == kBitFields &&
        (pixel_offset_ < kMaskOffset + 12 ||
         std::min({read_mask(0).max_value, read_mask(1).max_value, read_mask(2).max_value}) == 0))
      return make_corrupt_image_error("BMP", "a colour mask is missing or zero");
    return header;
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) const {
    Result<Image> image = Image::allocate(size);
    if (!image) return image;
    const std::array masks{read_mask(0), read_mask(1), read_mask(2)};
    const ChannelMask alpha_mask = find_alpha_mask();
    const auto width = static_cast<std::uint64_t>(size.width);
    const auto height = static_cast<std::uint64_t>(size.height);
    const auto write_pixel = [&](std::uint64_t x, std::uint64_t row, std::uint32_t value) {
      if (x >= width || row >= height) return;
      std::uint8_t* const rgb = image->data() + 3 * ((height_ < 0 ? row : height - 1 - row) * width + x);
      for (std::uint32_t c = 0; c < 3; ++c) {
        rgb[c] = bit_depth_ <= 8 ? palette_[value * (is_os2_ ? 3 : 4) + 2 - c] : masks[c].extract(value);
      }
      if (alpha_mask.max_value == 0) return;
      for (int c = 0; c < 3; ++c) rgb[c] = composite_sample(rgb[c], alpha_mask.extract(value));
    };
    // RLE can skip pixels, which this loop sets to palette entry 0.
    for (std::uint64_t row = 0; row < height; ++row) {
      const ByteSpan bytes = is_rle() ? ByteSpan() : pixels_.subspan(row * get_stride());
      for (std::uint64_t x = 0; x < width; ++x) write_pixel(x, row, read_pixel(bytes, x));
    }
    if (is_rle()) decode_bmp_rle(pixels_, bit_depth_, write_pixel);
    return image;
  }

 private:
  enum Compression : std::uint32_t { kUncompressed, kRle8, kRle4, kBitFields };

  /// The masks have this file offset whether they are inside the info header or follow it.
  static constexpr std::uint64_t kMaskOffset = 54;

  struct ChannelMask {
    std::uint32_t max_value;
    int shift = 0;

    explicit ChannelMask(std::uint32_t mask) : max_value(mask) {
      for (; max_value > 0 && max_value % 2 == 0; max_value /= 2) ++shift;
    }

    /// The channel of `pixel`, rescaled to 8 bits.
    std::uint8_t extract(std::uint32_t pixel) const {
      const std::uint64_t value = (pixel >> shift) & max_value;
      return static_cast<std::uint8_t>(max_value == 255 ? value : (value * 255 + max_value / 2) / max_value);
    }
  };

  std::int64_t read_dimension(int index) const {
    const int byte_count = is_os2_ ? 2 : 4;
    return static_cast<std::int32_t>(file_.read_little_endian(18 + byte_count * index, byte_count));
  }

  bool is_rle() const { return compression_ == kRle8 || compression_ == kRle4; }

  bool is_compression_supported() const {
    if (is_rle()) return bit_depth_ == (compression_ == kRle8 ? 8 : 4);
    if (bit_depth_ == 16 || bit_depth_ == 32)
      return compression_ == kUncompressed || compression_ == kBitFields;
    return compression_ == kUncompressed &&
           (bit_depth_ == 1 || bit_depth_ == 4 || bit_depth_ == 8 || bit_depth_ == 24);
  }

  ChannelMask read_mask(int channel) const {
    if (compression_ == kBitFields)
      return ChannelMask(file_.read_little_endian(kMaskOffset + 4 * channel, 4));
    return ChannelMask(bit_depth_ == 16 ? 0x7C00U >> (5 * channel) : 0xFF0000U >> (8 * channel));
  }

  /// Zero for an opaque image. Some writers declare an alpha mask and leave every alpha zero.
  ChannelMask find_alpha_mask() const {
    if (compression_ != kBitFields || info_size_ < 56) return ChannelMask(0);
    const ChannelMask mask = read_mask(3);
    for (std::int64_t row = 0; mask.max_value != 0 && row < std::abs(height_); ++row) {
      const ByteSpan bytes = pixels_.subspan(row * get_stride());
      for (std::int64_t x = 0; x < width_; ++x) {
        if (mask.extract(read_pixel(bytes, x)) != 0) return mask;
      }
    }
    return ChannelMask(0);
  }

  std::uint64_t get_row_bytes() const {
    return ceil_div<std::uint64_t>(static_cast<std::uint64_t>(width_) * bit_depth_, 8);
  }
  std::uint64_t get_stride() const { return round_up<std::uint64_t>(get_row_bytes(), 4); }

  /// Some writers omit the padding of the last row.
  bool has_all_rows() const {
    if (is_rle()) return decode_bmp_rle(pixels_, bit_depth_, [](auto... /*pixel*/) {});
    return pixels_.contains(0, get_row_bytes()) && (pixels_.size() - get_row_bytes()) / get_stride() + 1 >=
                                                       static_cast<std::uint64_t>(std::abs(height_));
  }

  std::uint32_t read_pixel(ByteSpan row, std::uint64_t x) const {
    return bit_depth_ <= 8 ? read_packed_index(row, x, bit_depth_)
                           : row.read_little_endian(x * bit_depth_ / 8, static_cast<int>(bit_depth_ / 8));
  }

  ByteSpan file_;
  std::uint64_t pixel_offset_;
  std::uint64_t info_size_;
  bool is_os2_;
  std::int64_t width_;
  std::int64_t height_;  ///< Negative if the top row is stored first.
  std::uint32_t bit_depth_;
  std::uint32_t compression_;
  ByteSpan palette_;  ///< In BGR order. An index past its end is black.
  ByteSpan pixels_;
};

}  // namespace snellen::detail
