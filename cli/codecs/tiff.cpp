// The first page of a TIFF, through libtiff 4.5 or later.
#if SNELLEN_TIFF

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include "codecs/codec.hpp"
#include "codecs/shared_library.hpp"
#include "snellen/image/orientation.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::cli {
namespace {

struct TiffApi {
  SharedLibrary library{"libtiff.so.6"};
  SNELLEN_IMPORT(library, TIFFOpenOptionsAlloc);
  SNELLEN_IMPORT(library, TIFFOpenOptionsFree);
  SNELLEN_IMPORT(library, TIFFOpenOptionsSetErrorHandlerExtR);
  SNELLEN_IMPORT(library, TIFFOpenOptionsSetWarningHandlerExtR);
  SNELLEN_IMPORT(library, TIFFClientOpenExt);
  SNELLEN_IMPORT(library, TIFFClose);
  SNELLEN_IMPORT(library, TIFFGetField);
  SNELLEN_IMPORT(library, TIFFGetFieldDefaulted);
  SNELLEN_IMPORT(library, TIFFIsTiled);
  SNELLEN_IMPORT(library, TIFFReadEncodedStrip);
  SNELLEN_IMPORT(library, TIFFReadEncodedTile);
  SNELLEN_IMPORT(library, TIFFRGBAImageOK);
  SNELLEN_IMPORT(library, TIFFReadRGBAImageOriented);
};

/// libtiff's input callbacks, over a file in memory.
struct TiffStream {
  std::string_view bytes;
  toff_t offset = 0;
  bool is_truncated = false;
  std::string first_error{};

  static tmsize_t read(thandle_t handle, void* output, tmsize_t count) {
    TiffStream& stream = *static_cast<TiffStream*>(handle);
    const std::size_t begin = std::min<toff_t>(stream.offset, stream.bytes.size());
    const auto copied = static_cast<tmsize_t>(stream.bytes.copy(static_cast<char*>(output), count, begin));
    stream.offset += copied;
    stream.is_truncated |= copied < count;
    return copied;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    TiffStream& stream = *static_cast<TiffStream*>(handle);
    return stream.offset = offset + (origin == SEEK_CUR   ? stream.offset
                                     : origin == SEEK_END ? stream.bytes.size()
                                                          : 0);
  }

  static toff_t get_size(thandle_t handle) { return static_cast<TiffStream*>(handle)->bytes.size(); }

  [[gnu::format(printf, 4, 0)]] static int record_error(TIFF*, void* handle, const char*, const char* format,
                                                        va_list arguments) {
    std::array<char, 256> text{};
    std::string& error = static_cast<TiffStream*>(handle)->first_error;
    if (error.empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0) error = text.data();
    return 1;
  }
};

class TiffDecoder {
 public:
  explicit TiffDecoder(const EncodedImage& file) : file_(file), stream_{file.bytes} {}

  Result<Image> decode() {
    open();
    if (!tiff_) return make_error();
    // Camera raw files (NEF, ARW, DNG) are TIFFs whose first image is a thumbnail.
    if ((get_field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0)
      return file_.make_unsupported_error("a thumbnail as its first image, as in a camera raw file");
    const Result<Size> size = file_.limits.check_size(get_field<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
                                                      get_field<std::uint32_t>(TIFFTAG_IMAGELENGTH));
    if (!size) return size.error();
    const int orientation = std::clamp<int>(get_field<std::uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    Result<Image> image = decode_stored_pixels(*size, orientation);
    if (!image) return image;
    if (stream_.is_truncated) return file_.make_truncated_error();
    return apply_exif_orientation(*std::move(image), orientation);
  }

 private:
  void open() {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(api_.TIFFOpenOptionsAlloc(),
                                                                               api_.TIFFOpenOptionsFree);
    if (!options) return;
    api_.TIFFOpenOptionsSetErrorHandlerExtR(options.get(), TiffStream::record_error, &stream_);
    api_.TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    // The mode's "m" disables memory mapping, and its "c" the splitting of large strips.
    tiff_.reset(api_.TIFFClientOpenExt(
        "image", "rmc", &stream_, TiffStream::read, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; },
        TiffStream::seek, [](thandle_t) { return 0; }, TiffStream::get_size, nullptr, nullptr,
        options.get()));
  }

  /// The value of `tag`, its default, or 0.
  template <class T>
  T get_field(ttag_t tag) const {
    T value = 0;
    api_.TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  Result<Image> decode_stored_pixels(Size size, int orientation) {
    std::uint16_t extra_count = 0;
    std::uint16_t* extra_types = nullptr;
    api_.TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extra_types);
    const int extra_type = extra_count > 0 ? extra_types[0] : EXTRASAMPLE_UNSPECIFIED;
    const int photometric = get_field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int bit_depth = get_field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int sample_count = get_field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const int channel_count =
        (photometric == PHOTOMETRIC_RGB ? 3 : 1) + (extra_type != EXTRASAMPLE_UNSPECIFIED ? 1 : 0);
    const int sample_format = get_field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (sample_format != SAMPLEFORMAT_UINT && sample_format != SAMPLEFORMAT_VOID)
      return file_.make_unsupported_error("signed or floating-point samples");

    // libtiff's RGBA interface truncates 16-bit samples and mishandles grey with alpha.
    const bool is_grey_or_rgb = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_RGB;
    if (!is_grey_or_rgb || (bit_depth != 8 && bit_depth != 16) || sample_count < channel_count)
      return decode_as_rgba(size, orientation);
    SampleLayout layout{size, channel_count, 0, extra_type == EXTRASAMPLE_ASSOCALPHA};
    if (std::uint16_t max_value = 0;
        api_.TIFFGetField(tiff_.get(), TIFFTAG_MAXSAMPLEVALUE, &max_value) && max_value != 0xFFFF)
      layout.significant_bits = std::bit_width(max_value);
    return bit_depth == 8 ? decode_samples<std::uint8_t>(layout, sample_count)
                          : decode_samples<std::uint16_t>(layout, sample_count);
  }

  /// A strip is a tile as wide as the image.
  Result<Size> read_tile_size(Size image_size) const {
    if (!api_.TIFFIsTiled(tiff_.get())) {
      const std::int64_t row_count = get_field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP);
      return file_.limits.check_size(image_size.width, std::min<std::int64_t>(image_size.height, row_count));
    }
    // A small image's one tile may be larger than the image.
    const DecodeLimits limits{std::max<std::int64_t>(file_.limits.max_pixels, 1 << 22)};
    return limits.check_size(get_field<std::uint32_t>(TIFFTAG_TILEWIDTH),
                             get_field<std::uint32_t>(TIFFTAG_TILELENGTH));
  }

  /// Reads strips or tiles, interleaved or planar.
  template <class Sample>
  Result<Image> decode_samples(const SampleLayout& layout, int sample_count) {
    const auto [width, height] = layout.size;
    const bool is_tiled = api_.TIFFIsTiled(tiff_.get());
    const bool is_planar = get_field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const Result<Size> tile_size = read_tile_size(layout.size);
    if (!tile_size) return file_.make_corrupt_error("the tile or strip size is invalid");
    if (sample_count > kMaxSampleCount)
      return file_.make_unsupported_error(std::format("{} samples per pixel", sample_count));
    const std::ptrdiff_t tile_pixel_stride = is_planar ? 1 : sample_count;
    const int channels_per_plane = is_planar ? 1 : layout.channel_count;
    Result<Bytes> tile = Bytes::allocate(tile_size->area() * tile_pixel_stride * sizeof(Sample));
    Result<Bytes> pixels = allocate_pixels(layout.size, layout.channel_count * sizeof(Sample));
    if (!tile || !pixels) return make_allocation_error();
    auto* const samples = reinterpret_cast<Sample*>(pixels->data());

    const auto read_tile = is_tiled ? api_.TIFFReadEncodedTile : api_.TIFFReadEncodedStrip;
    std::uint32_t tile_index = 0;
    for (int plane = 0; plane < layout.channel_count; plane += channels_per_plane) {
      for (int top = 0; top < height; top += tile_size->height) {
        for (int left = 0; left < width; left += tile_size->width) {
          if (read_tile(tiff_.get(), tile_index++, tile->data(), static_cast<tmsize_t>(tile->size())) < 0)
            return make_error();
          for (std::ptrdiff_t y = 0; y < std::min(tile_size->height, height - top); ++y) {
            const Sample* input =
                reinterpret_cast<const Sample*>(tile->data()) + y * tile_size->width * tile_pixel_stride;
            Sample* output = samples + ((top + y) * width + left) * layout.channel_count + plane;
            for (std::ptrdiff_t x = 0; x < std::min(tile_size->width, width - left); ++x)
              std::copy_n(input + x * tile_pixel_stride, channels_per_plane,
                          output + x * layout.channel_count);
          }
        }
      }
    }
    return convert_samples(samples, layout);
  }

  /// For palettes, bilevel images, CMYK, YCbCr and Lab. Requesting the file's own orientation keeps libtiff,
  /// which cannot transpose, from flipping the rows.
  Result<Image> decode_as_rgba(Size size, int orientation) {
    if (std::array<char, 1024> cause{}; !api_.TIFFRGBAImageOK(tiff_.get(), cause.data()))
      return file_.make_unsupported_error(cause.data());
    Result<Bytes> pixels = allocate_pixels(size, 4);
    if (!pixels) return pixels.error();
    // Each 32-bit word has red in its low byte, which is RGBA order on a little-endian CPU.
    if (!api_.TIFFReadRGBAImageOriented(tiff_.get(), size.width, size.height,
                                        reinterpret_cast<std::uint32_t*>(pixels->data()), orientation,
                                        /*stop_on_error=*/1))
      return make_error();
    return convert_samples(pixels->data(), {size, 4, 0, /*is_premultiplied=*/true});
  }

  Error make_error() const {
    return stream_.is_truncated ? file_.make_truncated_error()
                                : file_.make_corrupt_error(stream_.first_error);
  }

  /// Bounds the size of a strip or tile.
  static constexpr int kMaxSampleCount = 8;

  const TiffApi& api_ = load_api<TiffApi>();
  const EncodedImage& file_;
  TiffStream stream_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, api_.TIFFClose};
};

Result<Image> decode_tiff(const EncodedImage& file) {
  return TiffDecoder(file).decode();
}

}  // namespace

const Codec kTiffCodec{check_library<TiffApi>, decode_tiff};

}  // namespace snellen::cli

#endif
