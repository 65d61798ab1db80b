// HEIC and AVIF, which are HEVC and AV1 in the same container, through libheif.
#if SNELLEN_HEIF

#include <libheif/heif.h>

#include <format>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "codecs/codec.hpp"
#include "codecs/heif_boxes.hpp"
#include "codecs/shared_library.hpp"
#include "snellen/image/orientation.hpp"
#include "snellen/image/resize.hpp"
#include "snellen/image/samples.hpp"

namespace snellen::cli {
namespace {

struct HeifApi {
  SharedLibrary library{"libheif.so.1"};
  SNELLEN_IMPORT(library, heif_get_version);
  SNELLEN_IMPORT(library, heif_get_version_number);
  SNELLEN_IMPORT(library, heif_have_decoder_for_format);
  SNELLEN_IMPORT(library, heif_context_alloc);
  SNELLEN_IMPORT(library, heif_context_free);
  SNELLEN_IMPORT(library, heif_context_set_max_decoding_threads);
  SNELLEN_IMPORT(library, heif_context_read_from_memory_without_copy);
  SNELLEN_IMPORT(library, heif_context_get_primary_image_ID);
  SNELLEN_IMPORT(library, heif_context_get_image_handle);
  SNELLEN_IMPORT(library, heif_image_handle_release);
  SNELLEN_IMPORT(library, heif_image_handle_get_ispe_width);
  SNELLEN_IMPORT(library, heif_image_handle_get_ispe_height);
  SNELLEN_IMPORT(library, heif_image_handle_get_luma_bits_per_pixel);
  SNELLEN_IMPORT(library, heif_image_handle_has_alpha_channel);
  SNELLEN_IMPORT(library, heif_image_handle_is_premultiplied_alpha);
  SNELLEN_IMPORT(library, heif_decoding_options_alloc);
  SNELLEN_IMPORT(library, heif_decoding_options_free);
  SNELLEN_IMPORT(library, heif_decode_image);
  SNELLEN_IMPORT(library, heif_image_release);
  SNELLEN_IMPORT(library, heif_image_get_width);
  SNELLEN_IMPORT(library, heif_image_get_height);
  SNELLEN_IMPORT(library, heif_image_get_plane_readonly);

  // Newer versions load their decoder plugins with the first context, which is not thread-safe.
  HeifApi() {
    if (library.get_status()) heif_context_free(heif_context_alloc());
  }

  /// Whether the loaded library is older than 1.`minor`.
  bool is_before_version(unsigned minor) const {
    return heif_get_version_number() < (1U << 24 | minor << 16);
  }
};

template <class T, class Release>
std::unique_ptr<T, Release> make_owner(T* object, Release release) {
  return {object, release};
}

Error translate_heif_error(const heif_error& error, const EncodedImage& file) {
  const auto& api = load_api<HeifApi>();
  std::string cause = error.message;
  cause.erase(cause.find_last_not_of(" \n") + 1);
  if (error.subcode == heif_suberror_End_of_data) return file.make_truncated_error();
  if (error.subcode == heif_suberror_Security_limit_exceeded)
    return {ErrorCode::too_large, "the image exceeds a limit of libheif: " + cause};
  if (error.code == heif_error_Memory_allocation_error) return make_allocation_error();
  if (api.is_before_version(18) && has_shared_auxiliary_image(file.bytes)) {
    return file.make_unsupported_error(
        std::format("a shared auxiliary image, as iOS 18 writes; libheif is {}; expected 1.18 or later",
                    api.heif_get_version()));
  }
  if (error.code == heif_error_Unsupported_feature || error.code == heif_error_Unsupported_filetype)
    return file.make_unsupported_error(cause);
  return file.make_corrupt_error(cause);
}

/// libheif applies the container's crop, rotation and mirror unless `ignore_transform` is set. An EXIF
/// orientation only duplicates them.
Result<Image> decode_heif_item(const EncodedImage& file, const heif_image_handle* item,
                               bool ignore_transform) {
  const auto& api = load_api<HeifApi>();
  const auto options = make_owner(api.heif_decoding_options_alloc(), api.heif_decoding_options_free);
  options->convert_hdr_to_8bit = 1;
  options->ignore_transformations = ignore_transform ? 1 : 0;
  const bool has_alpha = api.heif_image_handle_has_alpha_channel(item);
  heif_image* decoded = nullptr;
  const heif_error error = api.heif_decode_image(
      item, &decoded, heif_colorspace_RGB,
      has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, options.get());
  const auto owner = make_owner(decoded, api.heif_image_release);
  if (error.code != heif_error_Ok) return translate_heif_error(error, file);

  // The bitstream's size can differ from the container's.
  const Result<Size> size =
      file.limits.check_size(api.heif_image_get_width(decoded, heif_channel_interleaved),
                             api.heif_image_get_height(decoded, heif_channel_interleaved));
  if (!size) return size.error();
  int stride = 0;
  const std::uint8_t* samples = api.heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
  if (!samples) return make_allocation_error();
  return convert_samples(
      samples, {*size, has_alpha ? 4 : 3, stride, api.heif_image_handle_is_premultiplied_alpha(item) != 0});
}

Result<Image> decode_primary_image(const EncodedImage& file) {
  const auto& api = load_api<HeifApi>();
  const auto context = make_owner(api.heif_context_alloc(), api.heif_context_free);
  // The program already decodes one file on each core.
  api.heif_context_set_max_decoding_threads(context.get(), 0);
  heif_item_id item_id = 0;
  heif_image_handle* item = nullptr;
  heif_error error =
      api.heif_context_read_from_memory_without_copy(context.get(), file.data(), file.bytes.size(), nullptr);
  if (error.code == heif_error_Ok) error = api.heif_context_get_primary_image_ID(context.get(), &item_id);
  if (error.code == heif_error_Ok) error = api.heif_context_get_image_handle(context.get(), item_id, &item);
  const auto owner = make_owner(item, api.heif_image_handle_release);
  if (error.code != heif_error_Ok) return translate_heif_error(error, file);

  const Result<Size> coded_size = file.limits.check_size(api.heif_image_handle_get_ispe_width(item),
                                                         api.heif_image_handle_get_ispe_height(item));
  if (!coded_size) return coded_size.error();
  // The decoders report a failed allocation as corrupt data, or hang if a thread's stack cannot be mapped.
  constexpr std::size_t kThreadStackBytes = 32 << 20;
  constexpr std::size_t kBytesPerPixel = 8;
  if (!Bytes::allocate(kThreadStackBytes + kBytesPerPixel * coded_size->area()))
    return make_allocation_error();

  // Before 1.19, libheif cannot mirror samples of over 8 bits.
  const HeifTransform transform = read_heif_transform(file.bytes, item_id, *coded_size);
  const bool transform_here = transform.mirror_orientation != 1 && api.is_before_version(19) &&
                              api.heif_image_handle_get_luma_bits_per_pixel(item) > 8;
  Result<Image> image = decode_heif_item(file, item, transform_here);
  if (!image || !transform_here) return image;
  image = copy_image(image->view().region(transform.crop).turned(transform.quarter_turns));
  if (!image) return image;
  return apply_exif_orientation(*std::move(image), transform.mirror_orientation);
}

Status check_heif(std::string_view format) {
  const auto& api = load_api<HeifApi>();
  if (!api.library.get_status()) return api.library.get_status();
  const bool is_avif = format == "AVIF";
  if (api.heif_have_decoder_for_format(is_avif ? heif_compression_AV1 : heif_compression_HEVC)) return {};
  return Error{ErrorCode::io, std::format("libheif has no decoder for it: install libheif-plugin-{}",
                                          is_avif ? "dav1d" : "libde265")};
}

Result<Image> decode_heif(const EncodedImage& file) {
  const std::optional<std::string> first_frame = extract_first_frame(file.bytes);
  return decode_primary_image(first_frame ? EncodedImage{*first_frame, file.format, file.limits} : file);
}

}  // namespace

const Codec kHeifCodec{check_heif, decode_heif};

}  // namespace snellen::cli

#endif
