// The first frame of a GIF, through giflib.
#if SNELLEN_GIF

#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "codecs/codec.hpp"
#include "codecs/shared_library.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::cli {
namespace {

struct GifApi {
  SharedLibrary library{"libgif.so.7"};
  SNELLEN_IMPORT(library, DGifOpen);
  SNELLEN_IMPORT(library, DGifCloseFile);
  SNELLEN_IMPORT(library, DGifGetRecordType);
  SNELLEN_IMPORT(library, DGifGetExtension);
  SNELLEN_IMPORT(library, DGifGetExtensionNext);
  SNELLEN_IMPORT(library, DGifExtensionToGCB);
  SNELLEN_IMPORT(library, DGifGetImageDesc);
  SNELLEN_IMPORT(library, DGifGetLine);
  SNELLEN_IMPORT(library, GifErrorString);
};

class GifDecoder {
 public:
  explicit GifDecoder(const EncodedImage& file) : file_(file), unread_(file.bytes) {}

  Result<Image> decode() {
    int error = 0;
    const auto close = [&](GifFileType* gif) { api_.DGifCloseFile(gif, nullptr); };
    const std::unique_ptr<GifFileType, decltype(close)> gif(api_.DGifOpen(this, read, &error), close);
    if (!gif) return make_error(error);
    if (!seek_first_frame(*gif)) return make_error(gif->Error);

    // As in browsers, a frame that exceeds the logical screen enlarges it.
    const GifImageDesc& frame = gif->Image;
    if (const Result<Size> size = file_.limits.check_size(frame.Width, frame.Height); !size)
      return size.error();
    const Result<Size> size = file_.limits.check_size(std::max(gif->SWidth, frame.Left + frame.Width),
                                                      std::max(gif->SHeight, frame.Top + frame.Height));
    if (!size) return size.error();
    const ColorMapObject* palette = frame.ColorMap ? frame.ColorMap : gif->SColorMap;
    if (!palette) return file_.make_corrupt_error("the palette is missing");
    Result<Bytes> canvas = allocate_pixels(*size, 4);
    if (!canvas) return canvas.error();

    std::vector<GifPixelType> indices(frame.Width);
    for (const int y : list_rows(frame)) {
      if (!api_.DGifGetLine(gif.get(), indices.data(), frame.Width)) return make_error(gif->Error);
      std::uint8_t* rgba =
          canvas->data() + 4 * (static_cast<std::ptrdiff_t>(frame.Top + y) * size->width + frame.Left);
      for (const int index : indices) {
        const GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
        const std::uint8_t alpha = index == control_.TransparentColor ? 0 : 255;
        rgba = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue, alpha}, rgba).out;
      }
    }
    return convert_samples(canvas->data(), {*size, 4});
  }

 private:
  static int read(GifFileType* gif, GifByteType* output, int count) {
    GifDecoder& decoder = *static_cast<GifDecoder*>(gif->UserData);
    const std::size_t copied = decoder.unread_.copy(reinterpret_cast<char*>(output), count);
    decoder.unread_.remove_prefix(copied);
    decoder.is_truncated_ |= std::cmp_less(copied, count);
    return static_cast<int>(copied);
  }

  /// The row indices in storage order.
  static std::vector<int> list_rows(const GifImageDesc& frame) {
    struct Pass {
      int first_row, step;
    };
    const auto passes =
        frame.Interlace ? std::vector<Pass>{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : std::vector<Pass>{{0, 1}};
    std::vector<int> rows;
    for (const auto [first_row, step] : passes) {
      for (int y = first_row; y < frame.Height; y += step) rows.push_back(y);
    }
    return rows;
  }

  /// Reads the extensions that precede the first image descriptor, and that descriptor.
  bool seek_first_frame(GifFileType& gif) {
    for (GifRecordType record{}; api_.DGifGetRecordType(&gif, &record);) {
      if (record == IMAGE_DESC_RECORD_TYPE) return api_.DGifGetImageDesc(&gif);
      if (record != EXTENSION_RECORD_TYPE) {
        gif.Error = D_GIF_ERR_NO_IMAG_DSCR;
        return false;
      }
      int code = 0;
      GifByteType* block = nullptr;
      if (!api_.DGifGetExtension(&gif, &code, &block)) return false;
      if (block && code == GRAPHICS_EXT_FUNC_CODE) api_.DGifExtensionToGCB(block[0], block + 1, &control_);
      while (block) {
        if (!api_.DGifGetExtensionNext(&gif, &block)) return false;
      }
    }
    return false;
  }

  Error make_error(int code) const {
    if (is_truncated_ || code == D_GIF_ERR_EOF_TOO_SOON) return file_.make_truncated_error();
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM) return make_allocation_error();
    const char* cause = api_.GifErrorString(code);
    return file_.make_corrupt_error(cause ? cause : "the compressed data is invalid");
  }

  const GifApi& api_ = load_api<GifApi>();
  const EncodedImage& file_;
  std::string_view unread_;
  GraphicsControlBlock control_{0, false, 0, NO_TRANSPARENT_COLOR};
  bool is_truncated_ = false;
};

Result<Image> decode_gif(const EncodedImage& file) {
  return GifDecoder(file).decode();
}

}  // namespace

const Codec kGifCodec{check_library<GifApi>, decode_gif};

}  // namespace snellen::cli

#endif
