// The PNG decoder: validates the chunks, which stb_image does not, then has stb_image decode the pixels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>

#include "snellen/core/bytes.hpp"
#include "snellen/core/crc32.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/errors.hpp"
#include "snellen/image/decode/header.hpp"
#include "snellen/image/decode/stb_errors.hpp"
#include "snellen/image/orientation.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::detail {

/// After the 8-byte signature, each chunk is a length, a type, the data, and a CRC of the type and the data.
class PngDecoder {
 public:
  explicit PngDecoder(ByteSpan file) : file_(file) {}

  [[gnu::cold]] Result<ImageHeader> read_header() {
    for (std::uint64_t offset = 8;;) {
      const std::uint64_t length = file_.read_big_endian(offset, 4);
      if (!file_.contains(offset, length + 12)) return make_truncated_image_error("PNG");
      const ByteSpan chunk = file_.subspan(offset + 4, length + 4);
      if (const Status status = check_critical_chunk(chunk, file_.read_big_endian(offset + 8 + length, 4));
          !status)
        return status.error();
      if (chunk.matches(0, "IHDR") != (offset == 8))
        return make_corrupt_image_error("PNG", "expected one IHDR chunk, at the start");
      if (const Status status = read_chunk(chunk); !status) return status.error();
      if (chunk.matches(0, "IEND")) return header_;
      offset += length + 12;
    }
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) const {
    if (!has_palette_ && !has_empty_idat_) return decode_pixels(file_, size);
    const Result<Bytes> copy = make_sanitized_copy();
    if (!copy) return copy.error();
    return decode_pixels({copy->data(), copy->size()}, size);
  }

 private:
  static constexpr std::size_t kMaxPaletteBytes = std::size_t{3} * 256;

  /// `chunk` is the type and the data. A critical chunk's type starts with an upper-case letter.
  static Status check_critical_chunk(ByteSpan chunk, std::uint32_t crc) {
    constexpr std::uint8_t kAncillaryBit = 0x20;
    if ((chunk[0] & kAncillaryBit) != 0) return {};
    if (crc32(chunk.data(), chunk.size()) != crc)
      return make_corrupt_image_error("PNG", "a chunk's CRC does not match");
    // stb_image would write an unknown type into a buffer that all threads share.
    for (const char* type : {"IHDR", "PLTE", "IDAT", "IEND"}) {
      if (chunk.matches(0, type)) return {};
    }
    return make_unsupported_image_error(
        "PNG", chunk.matches(0, "CgBI") ? "Apple's CgBI" : "an unknown critical chunk");
  }

  static bool is_empty_idat(ByteSpan chunk) { return chunk.size() == 4 && chunk.matches(0, "IDAT"); }

  Status read_chunk(ByteSpan chunk) {
    constexpr std::uint8_t kColourBit = 2;
    constexpr std::uint8_t kAlphaBit = 4;
    const ByteSpan data = chunk.subspan(4);
    if (chunk.matches(0, "IHDR")) {
      header_ = {data.read_big_endian(0, 4), data.read_big_endian(4, 4)};
      is_16_bit_ = data[8] == 16;
      has_colour_ = (data[9] & kColourBit) != 0;
      has_alpha_ = (data[9] & kAlphaBit) != 0;
    }
    if (chunk.matches(0, "PLTE")) {
      if (std::exchange(has_palette_, true))
        return make_corrupt_image_error("PNG", "the PLTE chunk is repeated");
      if (data.empty() || data.size() > kMaxPaletteBytes || data.size() % 3 != 0)
        return make_corrupt_image_error("PNG", "the PLTE length is ", data.size(),
                                        "; expected a multiple of 3 from 3 to 768");
    }
    if (chunk.matches(0, "sBIT"))
      significant_bits_ = std::min<int>(16, has_colour_ ? std::max({data[0], data[1], data[2]}) : data[0]);
    if (chunk.matches(0, "eXIf")) header_.orientation = read_exif_orientation(data.data(), data.size());
    has_alpha_ = has_alpha_ || chunk.matches(0, "tRNS");
    has_empty_idat_ = has_empty_idat_ || is_empty_idat(chunk);
    return {};
  }

  /// Pads the palette with black, since stb_image reads missing entries from uninitialised memory, and drops
  /// empty IDAT chunks, which it can copy to a null pointer. It does not check CRCs.
  Result<Bytes> make_sanitized_copy() const {
    Result<Bytes> copy = Bytes::allocate(file_.size() + kMaxPaletteBytes);
    if (!copy) return copy;
    std::uint8_t* output = std::copy_n(file_.data(), 8, copy->data());
    for (ByteSpan input = file_.subspan(8);;) {
      const std::size_t length = input.read_big_endian(0, 4);
      const ByteSpan chunk = input.subspan(4, length + 4);
      std::uint8_t* const length_field = output;
      if (!is_empty_idat(chunk)) output = std::copy_n(input.data(), length + 12, output);
      if (chunk.matches(0, "IEND")) return copy;
      if (chunk.matches(0, "PLTE")) {
        length_field[2] = kMaxPaletteBytes / 256;
        length_field[3] = kMaxPaletteBytes % 256;
        output = std::fill_n(output - 4, kMaxPaletteBytes - length + 4, 0);
      }
      input = input.subspan(length + 12);
    }
  }

  Result<Image> decode_pixels(ByteSpan file, Size size) const {
    if (const Status status = reset_stb_allocator(file.size(), size); !status) return status.error();
    const SampleLayout layout{size, has_alpha_ ? 4 : 3, 0, false, significant_bits_};
    const auto load = [&](auto stb_load) {
      return stb_load(file.data(), static_cast<int>(file.size()), &size.width, &size.height, nullptr,
                      layout.channel_count);
    };
    const auto convert = [&](auto* samples) {
      Result<Image> image = samples != nullptr ? convert_samples(samples, layout) : make_stb_error("PNG");
      std::free(samples);
      return image;
    };
    if (is_16_bit_) return convert(load(stb::stbi_load_16_from_memory));
    std::uint8_t* const samples = load(stb::stbi_load_from_memory);
    return has_alpha_ || samples == nullptr ? convert(samples) : Image::adopt(samples, size);
  }

  ByteSpan file_;
  ImageHeader header_;
  int significant_bits_ = 0;
  bool is_16_bit_ = false;
  bool has_colour_ = false;
  bool has_alpha_ = false;
  bool has_palette_ = false;
  bool has_empty_idat_ = false;
};

}  // namespace snellen::detail
