#include "codecs/image_file.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "codecs/formats.hpp"
#include "codecs/jpeg.hpp"
#include "snellen/image/resize.hpp"

namespace snellen::cli {
namespace {

Size reduce_size(Size size, int reduction) {
  return {(size.width + reduction - 1) / reduction, (size.height + reduction - 1) / reduction};
}

/// Maps `region` of an upright image of `size` to the image as stored with the EXIF `orientation`.
Rect to_stored_region(Rect region, Size size, int orientation) {
  if (orientation % 4 >= 2) region.x = size.width - region.right();
  if ((orientation - 1) % 4 >= 2) region.y = size.height - region.bottom();
  return orientation >= 5 ? Rect{region.y, region.x, region.height, region.width} : region;
}

}  // namespace

Result<ImageFile> ImageFile::open(const std::string& path, const DecodeLimits& limits) {
  // A video among the photos is rejected without being read into memory.
  if (const std::optional<std::string_view> format = peek_file_format(path)) {
    if (const Result<const Codec*> codec = find_codec(*format); !codec) return codec.error();
  }
  Result<Bytes> bytes = read_image_file(path);
  if (!bytes) return bytes.error();
  if (bytes->size() == 0) return decode_image(nullptr, 0).error();
  ImageFile file;
  file.bytes_ = *std::move(bytes);
  file.format_ = identify_file_format(file.bytes_.data(), file.bytes_.size());
  file.limits_ = limits;
  const Result<const Codec*> codec = find_codec(file.format_);
  if (!codec) return codec.error();
  file.codec_ = *codec;

  if (file.format_ == "JPEG") {
    const Result<ImageInfo> info = inspect_image(file.bytes_.data(), file.bytes_.size(), limits);
    if (!info) return info.error();
    file.info_ = *info;
    file.uses_libjpeg_turbo_ = has_libjpeg_turbo();
    return file;
  }
  Result<Image> image = file.decode_whole();
  if (!image) return image.error();
  file.info_ = {image->size()};
  file.decoded_ = *std::move(image);
  return file;
}

int ImageFile::get_reduction(int max_reduction) const {
  return uses_libjpeg_turbo_ ? static_cast<int>(std::bit_floor<unsigned>(std::clamp(max_reduction, 1, 8)))
                             : 1;
}

Result<Image> ImageFile::decode(int max_reduction) {
  const int reduction = get_reduction(max_reduction);
  if (uses_libjpeg_turbo_) {
    const Size size = reduce_size(info_.stored_size, reduction);
    if (std::optional<Image> image = decode_jpeg(get_bytes(), reduction, {0, 0, size.width, size.height}))
      return apply_exif_orientation(*std::move(image), info_.orientation);
  }
  Result<Image> image = decode_whole();
  if (!image || reduction == 1) return image;
  return resize_image(*image, reduce_size(size(), reduction));
}

Result<Image> ImageFile::decode_region(Rect region) {
  // A view reports an invalid region without reading its pixels.
  if (const Status status = ImageView(bytes_.data(), size(), PixelFormat::grey).region(region).check();
      !status)
    return status.error();
  if (uses_libjpeg_turbo_) {
    if (std::optional<Image> image =
            decode_jpeg(get_bytes(), 1, to_stored_region(region, size(), info_.orientation)))
      return apply_exif_orientation(*std::move(image), info_.orientation);
  }
  Result<Image> image = decode_whole();
  if (!image) return image;
  decoded_ = *std::move(image);
  return copy_image(decoded_->view().region(region));
}

Result<Image> ImageFile::decode_whole() {
  if (decoded_) return *std::exchange(decoded_, std::nullopt);
  if (codec_) return codec_->decode({get_bytes(), format_, limits_});
  return decode_image(bytes_.data(), bytes_.size(), limits_);
}

}  // namespace snellen::cli
