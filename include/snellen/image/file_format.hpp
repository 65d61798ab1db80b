// Identifies a file's format from its signature.
#pragma once

#include <cstddef>
#include <string_view>

#include "snellen/image/decode/byte_span.hpp"

namespace snellen {

/// identify_file_format() reads at most this many bytes.
inline constexpr std::size_t kFileSignatureBytes = 256;

namespace detail {

/// An ISO base media file starts with an `ftyp` box, which lists its brands.
inline std::string_view identify_iso_media_format(ByteSpan file) {
  const ByteSpan box = file.subspan(0, file.read_big_endian(0, 4));
  const auto has_brand = [&](std::string_view brand) {
    for (std::size_t offset = 8; offset < box.size(); offset += 4) {
      if (box.matches(offset, brand)) return true;
    }
    return false;
  };
  if (has_brand("avif") || has_brand("avis")) return "AVIF";
  if (has_brand("heic") || has_brand("heix") || has_brand("mif1") || has_brand("msf1")) return "HEIC";
  return has_brand("crx ") ? "Canon raw" : "MP4 or QuickTime video";
}

}  // namespace detail

/// Identifies the format of the file that starts with the `size` bytes at `data`.
/// @return The format's common name, such as "JPEG", "PNG", "BMP", "PNM", "WebP", "HEIC", "AVIF", "TIFF" or
///         "GIF", in static storage. Empty if the signature is unknown.
inline std::string_view identify_file_format(const void* data, std::size_t size) {
  using std::string_view_literals::operator""sv;
  struct Signature {
    std::string_view prefix, name;
  };
  static constexpr Signature kSignatures[] = {
      {"\xFF\xD8\xFF", "JPEG"},
      {"\x89PNG\r\n\x1A\n", "PNG"},
      {"GIF87a", "GIF"},
      {"GIF89a", "GIF"},
      {"II*\0\x10\0\0\0CR"sv, "Canon raw"},
      {"II*\0"sv, "TIFF"},
      {"MM\0*"sv, "TIFF"},
      {"II+\0"sv, "TIFF"},
      {"MM\0+"sv, "TIFF"},
      {"\xFF\x0A", "JPEG XL"},
      {"\0\0\0\x0CJXL "sv, "JPEG XL"},
      {"\0\0\0\x0CjP  "sv, "JPEG 2000"},
      {"\xFF\x4F\xFF\x51", "JPEG 2000"},
      {"8BPS", "Photoshop"},
      {"\x76\x2F\x31\x01", "OpenEXR"},
      {"#?RADIANCE", "Radiance HDR"},
      {"qoif", "QOI"},
      {"P7\n", "PAM"},
      {"%PDF", "PDF"},
      {"<svg", "SVG"},
      {"<?xml", "XML"},
      {"<!DOCTYPE html", "HTML"},
      {"<!doctype html", "HTML"},
      {"<html", "HTML"},
      {"version https://git-lfs", "a Git LFS pointer"},
  };
  const detail::ByteSpan file = detail::ByteSpan(data, size).subspan(0, kFileSignatureBytes);
  for (const auto& [prefix, name] : kSignatures) {
    if (file.matches(0, prefix)) return name;
  }
  // Text can start with "BM" too, but has no zero byte at the top of a BMP's header size field.
  if (file.matches(0, "BM") && file[17] == 0) return "BMP";
  if (file[0] == 'P' && file[1] >= '1' && file[1] <= '6' && (file[2] <= ' ' || file[2] == '#')) return "PNM";
  if (file.matches(0, "RIFF") && file.matches(8, "WEBP")) return "WebP";
  return file.matches(4, "ftyp") ? detail::identify_iso_media_format(file) : std::string_view{};
}

}  // namespace snellen
