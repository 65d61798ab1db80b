// Splits a JPEG file into its marker segments (ITU-T T.81, annex B).
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "snellen/image/decode/byte_span.hpp"

namespace snellen::detail::jpeg {

/// The second byte of each marker; the first is 0xFF.
enum Marker : std::uint8_t {
  kSof0 = 0xC0,  ///< Start of a baseline frame.
  kSof2 = 0xC2,  ///< Start of a progressive frame.
  kDht = 0xC4,   ///< Huffman tables.
  kSof9 = 0xC9,  ///< The first of the arithmetic-coded frame types.
  kSof15 = 0xCF,
  kRst0 = 0xD0,  ///< The first of the eight restart markers.
  kRst7 = 0xD7,
  kEoi = 0xD9,    ///< End of image.
  kSos = 0xDA,    ///< Start of scan.
  kDqt = 0xDB,    ///< Quantization tables.
  kDri = 0xDD,    ///< Restart interval.
  kApp0 = 0xE0,   ///< JFIF.
  kApp1 = 0xE1,   ///< EXIF.
  kApp14 = 0xEE,  ///< Adobe's colour transform.
};

constexpr bool is_restart_marker(std::uint8_t marker) {
  return marker >= kRst0 && marker <= kRst7;
}

/// The offset of the first marker at or after `offset`, or the size of `data`. 0xFF 0x00 is a stuffed data
/// byte and 0xFF 0xFF starts with a fill byte.
inline std::size_t find_marker(ByteSpan data, std::size_t offset) {
  for (; offset + 1 < data.size(); ++offset) {
    const void* match = std::memchr(data.data() + offset, 0xFF, data.size() - 1 - offset);
    if (match == nullptr) break;
    offset = static_cast<std::size_t>(static_cast<const std::uint8_t*>(match) - data.data());
    if (data[offset + 1] != 0 && data[offset + 1] != 0xFF) return offset;
  }
  return data.size();
}

struct Segment {
  std::uint8_t marker = 0;
  ByteSpan bytes;         ///< The marker, the length field and the payload.
  ByteSpan entropy_data;  ///< After an SOS: everything up to the next segment, including restart markers.
  std::int64_t restart_count = 0;

  ByteSpan get_payload() const { return bytes.subspan(4); }
};

/// Extraneous bytes between segments are skipped, as libjpeg skips them.
class SegmentReader {
 public:
  explicit SegmentReader(ByteSpan file) : file_(file) { skip_to_next_segment(2); }

  /// The marker of the segment that read_segment() will return, or 0 at the end of the file.
  std::uint8_t peek_marker() const { return file_[offset_ + 1]; }

  /// Empty at EOI, at the end of the file, or if the file ends inside the segment.
  [[gnu::noinline]] std::optional<Segment> read_segment() {
    const std::size_t length = file_.read_big_endian(offset_ + 2, 2);
    if (peek_marker() == kEoi || !file_.contains(offset_, 4) || !file_.contains(offset_ + 2, length))
      return std::nullopt;
    Segment segment{peek_marker(), file_.subspan(offset_, 2 + length), {}};
    const std::size_t begin = offset_ + 2 + length;
    segment.restart_count = skip_to_next_segment(begin);
    std::size_t end = offset_;
    while (end > begin && file_[end - 1] == 0xFF) --end;
    if (segment.marker == kSos) segment.entropy_data = file_.subspan(begin, end - begin);
    return segment;
  }

 private:
  /// Returns the number of restart markers skipped.
  [[gnu::noinline]] std::int64_t skip_to_next_segment(std::size_t offset) {
    std::int64_t restart_count = 0;
    for (offset_ = find_marker(file_, offset); is_restart_marker(peek_marker()); ++restart_count)
      offset_ = find_marker(file_, offset_ + 2);
    return restart_count;
  }

  ByteSpan file_;
  std::size_t offset_ = 0;
};

}  // namespace snellen::detail::jpeg
