// Encodes an image in memory.
#pragma once

#include <string>

#include "snellen/snellen.hpp"

namespace snellen::cli {

Result<std::string> encode_png(const Image& image);

/// For photos, where it is many times faster and smaller than PNG.
Result<std::string> encode_jpeg(const Image& image);

}  // namespace snellen::cli
