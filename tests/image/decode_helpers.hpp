// Decodes image files that are held in strings, against a guard page.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "snellen/image/decode.hpp"
#include "support/guarded_buffer.hpp"
#include "support/valid_images.hpp"

namespace snellen::test {

inline Result<Image> decode_guarded(const std::string& file, DecodeLimits limits = {}) {
  const GuardedBuffer memory(file.size());
  std::copy(file.begin(), file.end(), memory.data());
  return decode_image(memory.data(), memory.size(), limits);
}

inline TestImage decode_valid(const std::string& file) {
  const Result<Image> image = decode_guarded(file);
  EXPECT_TRUE(image) << image.error().message;
  if (!image) return {};
  return {image->size(), {image->data(), image->data() + 3 * image->size().area()}};
}

inline std::string get_decode_error(const std::string& file, DecodeLimits limits = {}) {
  const Result<Image> image = decode_guarded(file, limits);
  return image ? "accepted" : image.error().message;
}

}  // namespace snellen::test
