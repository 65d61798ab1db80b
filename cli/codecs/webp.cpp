// WebP, through libwebp.
#if SNELLEN_WEBP

#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <utility>

#include "codecs/codec.hpp"
#include "codecs/shared_library.hpp"
#include "snellen/image/orientation.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::cli {
namespace {

struct WebpApi {
  SharedLibrary library{"libwebpdemux.so.2"};  // It depends on libwebp, so dlsym finds both.
  // The headers' inline WebPDemux and WebPInitDecoderConfig call the two Internal functions.
  SNELLEN_IMPORT(library, WebPDemuxInternal);
  SNELLEN_IMPORT(library, WebPInitDecoderConfigInternal);
  SNELLEN_IMPORT(library, WebPDemuxDelete);
  SNELLEN_IMPORT(library, WebPDemuxGetI);
  SNELLEN_IMPORT(library, WebPDemuxGetFrame);
  SNELLEN_IMPORT(library, WebPDemuxGetChunk);
  SNELLEN_IMPORT(library, WebPDecode);
};

/// libwebp has checked that `frame` lies inside the canvas. An animation's frame may cover only part of it.
Result<Image> decode_webp_frame(const EncodedImage& file, const WebPIterator& frame, Size canvas_size) {
  const auto& api = load_api<WebpApi>();
  Result<Bytes> canvas = allocate_pixels(canvas_size, 4);
  if (!canvas) return canvas.error();
  WebPDecoderConfig config;
  if (!api.WebPInitDecoderConfigInternal(&config, WEBP_DECODER_ABI_VERSION))
    return Error{ErrorCode::io, "libwebp's ABI version differs from the one that this program was built for"};
  const std::size_t offset =
      4 * (static_cast<std::size_t>(frame.y_offset) * canvas_size.width + frame.x_offset);
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {canvas->data() + offset, 4 * canvas_size.width, canvas->size() - offset};
  switch (api.WebPDecode(frame.fragment.bytes, frame.fragment.size, &config)) {
    case VP8_STATUS_OK:
      return convert_samples(canvas->data(), {canvas_size, 4});
    case VP8_STATUS_OUT_OF_MEMORY:
      return make_allocation_error();
    case VP8_STATUS_NOT_ENOUGH_DATA:
      return file.make_truncated_error();
    default:
      return file.make_corrupt_error("the compressed data is invalid");
  }
}

Result<Image> decode_webp(const EncodedImage& file) {
  const auto& api = load_api<WebpApi>();
  // Bytes 4 to 7 of a RIFF file are the little-endian size of the rest.
  std::uint64_t riff_size = 0;
  for (int i = 7; i >= 4; --i) riff_size = riff_size << 8 | file.data()[i];
  if (file.bytes.size() < 8 + riff_size) return file.make_truncated_error();

  const WebPData data{file.data(), file.bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer(
      api.WebPDemuxInternal(&data, /*allow_partial=*/0, nullptr, WEBP_DEMUX_ABI_VERSION),
      api.WebPDemuxDelete);
  WebPIterator frame;
  if (!demuxer || !api.WebPDemuxGetFrame(demuxer.get(), 1, &frame))
    return file.make_corrupt_error("the chunk structure is invalid");
  const Result<Size> size = file.limits.check_size(api.WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH),
                                                   api.WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT));
  if (!size) return size.error();
  Result<Image> image = decode_webp_frame(file, frame, *size);
  WebPChunkIterator exif;
  if (!image || !api.WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &exif)) return image;
  return apply_exif_orientation(*std::move(image), read_exif_orientation(exif.chunk.bytes, exif.chunk.size));
}

}  // namespace

const Codec kWebpCodec{check_library<WebpApi>, decode_webp};

}  // namespace snellen::cli

#endif
