// The PBM, PGM and PPM decoder, for ASCII and binary files. stb_image's ignores maxval, and in 2.27 swaps the
// bytes of 16-bit samples.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "snellen/core/result.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/errors.hpp"
#include "snellen/image/decode/header.hpp"
#include "snellen/image/image.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::detail {

/// The magic numbers P1 to P3 are an ASCII bitmap, greymap and pixmap; P4 to P6 are their binary forms.
class PnmDecoder {
 public:
  explicit PnmDecoder(ByteSpan file)
      : file_(file),
        is_ascii_(file[1] <= '3'),
        is_bitmap_(file[1] == '1' || file[1] == '4'),
        channel_count_(file[1] == '3' || file[1] == '6' ? 3 : 1) {}

  [[gnu::cold]] Result<ImageHeader> read_header() {
    const std::int64_t width = read_decimal();
    const std::int64_t height = read_decimal();
    max_value_ = is_bitmap_ ? 1 : read_decimal();
    if (offset_ >= file_.size()) return make_truncated_image_error("PNM");
    if (std::min({width, height, max_value_}) < 0 || file_[offset_] > ' ')
      return make_corrupt_image_error("PNM", "a header field is not a decimal number");
    if (max_value_ == 0 || max_value_ > 65535)
      return make_corrupt_image_error("PNM", "maxval is ", max_value_, "; expected 1 to 65535");
    if (width == 0) return ImageHeader{width, height};  // The caller reports an empty size.
    ++offset_;
    // An ASCII sample takes at least one byte, so the file's size bounds the allocation.
    const std::int64_t sample_bytes = max_value_ > 255 && !is_ascii_ ? 2 : 1;
    const std::int64_t row_bytes =
        is_bitmap_ && !is_ascii_ ? (width + 7) / 8 : width * channel_count_ * sample_bytes;
    const auto remaining_bytes = static_cast<std::int64_t>(file_.size() - offset_);
    if (remaining_bytes / row_bytes < height) return make_truncated_image_error("PNM");
    // One whitespace byte ends the header, but a Windows program may write CR LF, which leaves one extra
    // byte.
    if (file_.matches(offset_ - 1, "\r\n") && remaining_bytes == row_bytes * height + 1) ++offset_;
    return ImageHeader{width, height};
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) {
    Result<Image> image = Image::allocate(size);
    if (!image) return image;
    std::uint8_t* rgb = image->data();
    if (!is_ascii_ && channel_count_ == 3 && max_value_ == 255) {
      std::memcpy(rgb, file_.data() + offset_, 3 * static_cast<std::size_t>(size.area()));
      return image;
    }
    // Most writers put 65535 in every 16-bit file, so that maxval does not state the depth.
    SampleRangeDetector range(max_value_ == 65535 ? 0 : 16);
    for (int y = 0; y < size.height; ++y) {
      for (int i = 0; i < size.width * channel_count_; ++i) {
        const std::int64_t value = read_sample(i, size.width);
        // The format puts whitespace after each number, so one that ends the file may have lost digits.
        if (is_ascii_ && offset_ >= file_.size() && (value < 0 || !is_bitmap_))
          return make_truncated_image_error("PNM");
        if (value < 0) return make_corrupt_image_error("PNM", "a sample is not a decimal number");
        if (value > max_value_)
          return make_corrupt_image_error("PNM", "a sample is ", value, "; expected at most ", max_value_);
        // In a bitmap, 1 is black.
        const auto sample = static_cast<std::uint32_t>(is_bitmap_ ? 1 - value : value);
        range.add(sample);
        rgb = std::fill_n(rgb, channel_count_ == 1 ? 3 : 1,
                          rescale_sample(sample, static_cast<std::uint32_t>(max_value_)));
      }
    }
    if (const Result<std::uint32_t> white = range.get_max_value(); !white) return white.error();
    return image;
  }

 private:
  /// Skips whitespace and comments. Returns the next number, saturated at 2^32, or -1 if there is none.
  [[gnu::noinline]] std::int64_t read_decimal(std::size_t max_digits = SIZE_MAX) {
    for (bool in_comment = false;
         offset_ < file_.size() && (in_comment || file_[offset_] <= ' ' || file_[offset_] == '#');
         ++offset_) {
      in_comment = (in_comment || file_[offset_] == '#') && file_[offset_] != '\n' && file_[offset_] != '\r';
    }
    std::int64_t value = -1;
    for (; max_digits > 0 && file_[offset_] >= '0' && file_[offset_] <= '9'; ++offset_, --max_digits) {
      value = std::min(std::max<std::int64_t>(value, 0) * 10 + (file_[offset_] - '0'), std::int64_t{1} << 32);
    }
    return value;
  }

  std::int64_t read_sample(int index_in_row, int width) {
    if (is_ascii_) return is_bitmap_ ? read_decimal(1) : read_decimal();
    if (is_bitmap_) {
      const int bit = (file_[offset_] >> (7 - index_in_row % 8)) & 1;
      if (index_in_row % 8 == 7 || index_in_row == width - 1) ++offset_;
      return bit;
    }
    const int byte_count = max_value_ > 255 ? 2 : 1;
    offset_ += byte_count;
    return file_.read_big_endian(offset_ - byte_count, byte_count);
  }

  ByteSpan file_;
  bool is_ascii_;
  bool is_bitmap_;
  int channel_count_;
  std::int64_t max_value_ = 0;
  std::size_t offset_ = 2;
};

}  // namespace snellen::detail
