#include "codecs/formats.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "snellen/image/file_format.hpp"

namespace snellen::cli {
namespace {

struct FormatEntry {
  std::string_view name;
  std::string_view library{};    ///< Empty for the library's own formats.
  const Codec* codec = nullptr;  ///< Null for those, and for a codec that is not in this build.
};

constexpr std::array<FormatEntry, 9> kFormatEntries{{
    {"JPEG"},
    {"PNG"},
    {"BMP"},
    {"PNM"},
    {"WebP", "libwebp", SNELLEN_WEBP ? &kWebpCodec : nullptr},
    {"HEIC", "libheif", SNELLEN_HEIF ? &kHeifCodec : nullptr},
    {"AVIF", "libheif", SNELLEN_HEIF ? &kHeifCodec : nullptr},
    {"TIFF", "libtiff", SNELLEN_TIFF ? &kTiffCodec : nullptr},
    {"GIF", "libgif", SNELLEN_GIF ? &kGifCodec : nullptr},
}};

}  // namespace

Result<const Codec*> find_codec(std::string_view format) {
  if (format.empty()) return Error{ErrorCode::bad_image, "the file is not an image of a known format"};
  const auto make_error = [&](std::string_view cause) {
    return Error{ErrorCode::bad_image, std::format("the file is {}, {}", format, cause)};
  };
  const auto* const entry = std::ranges::find(kFormatEntries, format, &FormatEntry::name);
  if (entry == kFormatEntries.end()) return make_error("which snellen does not read");
  if (entry->library.empty()) return nullptr;
  if (!entry->codec) return make_error(std::format("and this program was built without {}", entry->library));
  if (const Status status = entry->codec->check(format); !status)
    return make_error("and " + status.error().message);
  return entry->codec;
}

std::optional<std::string_view> peek_file_format(const std::string& path) {
  // Reading the file reports the error.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return std::nullopt;
  std::array<char, kFileSignatureBytes> signature{};
  std::ifstream file(path, std::ios::binary);
  const auto count = file.read(signature.data(), signature.size()).gcount();
  if (count <= 0) return std::nullopt;
  return identify_file_format(signature.data(), count);
}

bool has_image_signature(const std::string& path) {
  const std::string_view format = peek_file_format(path).value_or("");
  // Plain text can have PNM's signature, and camera raw files have TIFF's.
  return std::ranges::contains(kFormatEntries, format, &FormatEntry::name) && format != "PNM" &&
         format != "TIFF";
}

std::vector<std::string_view> list_readable_formats() {
  std::vector<std::string_view> formats;
  for (const FormatEntry& entry : kFormatEntries) {
    if (find_codec(entry.name)) formats.push_back(entry.name);
  }
  return formats;
}

}  // namespace snellen::cli
