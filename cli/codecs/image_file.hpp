// An image file that can be decoded whole, at a reduced size, or in part.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "codecs/codec.hpp"
#include "snellen/image/decode.hpp"

namespace snellen::cli {

class ImageFile {
 public:
  /// Reads the file at `path` and checks its header against `limits`. Unless it is a JPEG, this also decodes
  /// it.
  static Result<ImageFile> open(const std::string& path, const DecodeLimits& limits = {});

  /// The upright size, at full resolution.
  Size size() const {
    return info_.orientation >= 5 ? Size{info_.stored_size.height, info_.stored_size.width}
                                  : info_.stored_size;
  }

  /// The reduction that decode(max_reduction) applies: the largest of 1, 2, 4 and 8 that is at most
  /// `max_reduction` for a JPEG with libjpeg-turbo, and otherwise 1.
  int get_reduction(int max_reduction) const;

  /// The upright image, with each side ceil(side / get_reduction(max_reduction)).
  Result<Image> decode(int max_reduction = 1);

  /// `region` of the upright image, at full resolution. A JPEG's rows below it are not decoded.
  Result<Image> decode_region(Rect region);

 private:
  std::string_view get_bytes() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }
  Result<Image> decode_whole();

  Bytes bytes_;
  std::string_view format_;
  const Codec* codec_ = nullptr;
  DecodeLimits limits_;
  ImageInfo info_;
  bool uses_libjpeg_turbo_ = false;
  std::optional<Image> decoded_;  ///< From open(), until decode() takes it.
};

}  // namespace snellen::cli
