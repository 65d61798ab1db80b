// The errors of the image decoders. No message contains text from the file.
#pragma once

#include "snellen/core/result.hpp"

namespace snellen::detail {

/// "the FORMAT file PROBLEM" and then `cause`.
[[gnu::cold, gnu::noinline]] inline Error make_image_error(const char* format, const char* problem,
                                                           MessageParts cause) {
  Error error = make_error(ErrorCode::bad_image, {"the ", format, " file ", problem});
  for (const MessagePart& part : cause) part.append_to(error.message);
  return error;
}

[[gnu::cold]] inline Error make_truncated_image_error(const char* format) {
  return make_image_error(format, "is truncated", {});
}

/// Each of `cause` is a string or an integer.
template <class... Parts>
[[gnu::cold, gnu::noinline]] Error make_corrupt_image_error(const char* format, Parts... cause) {
  return make_image_error(format, "is corrupt: ", {cause...});
}

template <class... Parts>
[[gnu::cold, gnu::noinline]] Error make_unsupported_image_error(const char* format, Parts... feature) {
  return make_image_error(format, "uses an unsupported feature: ", {feature...});
}

}  // namespace snellen::detail
