// The file formats that the program reads: the library's, and those of the optional codecs.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codecs/codec.hpp"

namespace snellen::cli {

/// The codec of `format`, a result of identify_file_format(), or null if the library decodes it.
/// @return `bad_image` if this build, on this machine, cannot read the format.
Result<const Codec*> find_codec(std::string_view format);

/// The format of the regular file at `path`. Nothing if it is empty or unreadable, or is a pipe, whose bytes
/// would be consumed.
std::optional<std::string_view> peek_file_format(const std::string& path);

/// Whether the regular file at `path` has the signature of a photo, whatever its name.
bool has_image_signature(const std::string& path);

/// The formats that this build can read on this machine.
std::vector<std::string_view> list_readable_formats();

}  // namespace snellen::cli
