// Decodes JPEG, PNG, BMP and PNM files to upright RGB. Error messages do not include the path.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "snellen/core/file.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode/bmp.hpp"
#include "snellen/image/decode/jpeg.hpp"
#include "snellen/image/decode/png.hpp"
#include "snellen/image/decode/pnm.hpp"
#include "snellen/image/decode_limits.hpp"
#include "snellen/image/file_format.hpp"
#include "snellen/image/image.hpp"
#include "snellen/image/orientation.hpp"
#include "snellen/image/samples.hpp"

namespace snellen {

/// What inspect_image() reads without decoding any pixel.
struct ImageInfo {
  Size stored_size;     ///< Before the orientation is applied.
  int orientation = 1;  ///< The EXIF orientation, 1 to 8. From 5, the upright image has its sides swapped.
};

namespace detail {

// The functions that validate a file are marked cold, to optimise them for size. Those that process pixels
// are not inlined, so that they stay optimised for speed although a cold call precedes them.

/// The decoder of any of the library's formats.
using ImageDecoder = std::variant<JpegDecoder, PngDecoder, BmpDecoder, PnmDecoder>;

/// As std::visit, but without its path that throws: an ImageDecoder is never valueless.
template <std::size_t Index = 0, class Function>
auto visit_decoder(ImageDecoder& decoder, Function function) {
  if constexpr (Index + 1 < std::variant_size_v<ImageDecoder>) {
    if (decoder.index() != Index) return visit_decoder<Index + 1>(decoder, function);
  }
  return function(*std::get_if<Index>(&decoder));
}

[[gnu::cold]] inline Result<ImageDecoder> make_image_decoder(const void* data, std::size_t size) {
  if (size == 0) return make_error(ErrorCode::bad_image, {"the file is empty"});
  if (data == nullptr) return make_error(ErrorCode::invalid_argument, {"data is a null pointer"});
  const std::string_view format = identify_file_format(data, size);
  if (format == "JPEG") return ImageDecoder(JpegDecoder({data, size}));
  if (format == "PNG") return ImageDecoder(PngDecoder({data, size}));
  if (format == "BMP") return ImageDecoder(BmpDecoder({data, size}));
  if (format == "PNM") return ImageDecoder(PnmDecoder({data, size}));
  return make_error(ErrorCode::bad_image,
                    {"the file is ", format.empty() ? "not an image of a known format" : format,
                     "; expected JPEG, PNG, BMP or PNM"});
}

[[gnu::cold]] inline Result<ImageInfo> read_image_info(ImageDecoder& decoder, DecodeLimits limits) {
  const Result<ImageHeader> header =
      visit_decoder(decoder, [](auto& format) { return format.read_header(); });
  if (!header) return header.error();
  const Result<Size> size = limits.check_size(header->width, header->height);
  if (!size) return size.error();
  return ImageInfo{*size, header->orientation};
}

}  // namespace detail

/// Validates the structure of the image file of `size` bytes at `data`, and reads its size and orientation.
/// @return The errors of decode_image(), except those that only decoding the pixel data reveals.
inline Result<ImageInfo> inspect_image(const void* data, std::size_t size, DecodeLimits limits = {}) {
  Result<detail::ImageDecoder> decoder = detail::make_image_decoder(data, size);
  if (!decoder) return decoder.error();
  return detail::read_image_info(*decoder, limits);
}

/// Decodes the image file of `size` bytes at `data`, whose format is identified from its signature. The EXIF
/// orientation is applied, and transparent pixels are composited over kBackgroundLevel.
/// @return `bad_image` for an empty, truncated, corrupt or unsupported file, or one of ambiguous bit depth;
///         `too_large` past `limits`; `invalid_argument` if `data` is null; or `out_of_memory`.
inline Result<Image> decode_image(const void* data, std::size_t size, DecodeLimits limits = {}) {
  Result<detail::ImageDecoder> decoder = detail::make_image_decoder(data, size);
  if (!decoder) return decoder.error();
  const Result<ImageInfo> info = detail::read_image_info(*decoder, limits);
  if (!info) return info.error();
  Result<Image> image =
      detail::visit_decoder(*decoder, [&](auto& format) { return format.decode(info->stored_size); });
  if (!image) return image;
  return apply_exif_orientation(*std::move(image), info->orientation);
}

/// Reads the whole file at `path`, which may be a pipe, for decode_image() or a program's own decoder.
/// @return `io` if it cannot be read, `too_large` from 2 GiB (1 GiB for a pipe), or `out_of_memory`.
inline Result<Bytes> read_image_file(const std::string& path) {
  return detail::read_file(path);
}

/// Reads and decodes the file at `path`.
/// @return The errors of read_image_file() and decode_image().
inline Result<Image> load_image(const std::string& path, DecodeLimits limits = {}) {
  const Result<Bytes> file = read_image_file(path);
  if (!file) return file.error();
  return decode_image(file->data(), file->size(), limits);
}

}  // namespace snellen
