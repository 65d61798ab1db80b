// load_image(), with the optional codecs.
#pragma once

#include <string>

#include "codecs/formats.hpp"
#include "codecs/image_file.hpp"

namespace snellen::cli {

/// Decodes the file at `path` at full size.
inline Result<Image> read_image(const std::string& path, const DecodeLimits& limits = {}) {
  Result<ImageFile> file = ImageFile::open(path, limits);
  if (!file) return file.error();
  return file->decode();
}

}  // namespace snellen::cli
