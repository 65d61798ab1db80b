// Presents a validated JPEG to stb_image, through its I/O callbacks, in a form that it reads correctly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/jpeg_default_tables.hpp"
#include "snellen/image/decode/jpeg_segments.hpp"
#include "snellen/image/decode/stb_private.hpp"

namespace snellen::detail::jpeg {

/// The stream is SOI, the default Huffman tables, the file's segments that affect the pixels, and EOI.
///
/// If stb_image meets a marker in mid-scan it silently decodes zeros. So the stream itself supplies zeros
/// after each scan, and counts them. When stb_image has decoded every block it skips to the next marker,
/// calling the `eof` callback for each byte; that call ends the zeros.
class StbStream {
 public:
  StbStream(ByteSpan file, int scan_count)
      : reader_(file),
        remaining_scans_(scan_count),
        current_(file.subspan(0, 2)),
        next_(kDefaultDhtSegment, sizeof kDefaultDhtSegment) {}

  static stb::stbi_io_callbacks get_callbacks() { return {read, skip, is_at_end}; }

  /// Whether a scan needed more zeros than the lookahead explains.
  bool has_truncated_scan() const { return zero_count_ > kMaxZeroCount; }
  /// Whether stb_image read past the last scan's data, if only as lookahead.
  bool has_read_past_last_scan() const { return zero_count_ > 0; }
  /// From 2.28, stb_image reports success after it stops at a marker that it cannot process.
  bool has_reached_eoi() const { return has_reached_eoi_; }

 private:
  /// stb_image's lookahead is 4 bytes, and some encoders omit the last byte or two of a scan.
  static constexpr int kMaxZeroCount = 8;

  /// Makes `current_` the next non-empty part of the stream, if there is one.
  void advance() {
    static constexpr std::uint8_t kZero = 0;
    static constexpr std::uint8_t kEoiMarker[] = {0xFF, kEoi};
    if (!next_.empty()) {
      current_ = std::exchange(next_, {});
      is_in_entropy_data_ = is_in_scan_;
    } else if (is_in_scan_ && !has_truncated_scan()) {
      ++zero_count_;
      is_in_entropy_data_ = true;
      current_ = {&kZero, 1};
    } else if (remaining_scans_ > 0 && !has_truncated_scan()) {
      start_next_segment();
    } else if (!std::exchange(has_reached_eoi_, true)) {
      current_ = {kEoiMarker, sizeof kEoiMarker};
    }
  }

  void start_next_segment() {
    Segment segment;
    do {
      segment = *reader_.read_segment();
    } while (!affects_pixels(segment.marker));
    current_ = segment.bytes;
    next_ = segment.entropy_data;
    is_in_scan_ = segment.marker == kSos;
    remaining_scans_ -= is_in_scan_ ? 1 : 0;
    zero_count_ = 0;
  }

  static bool affects_pixels(std::uint8_t marker) {
    return (marker >= kSof0 && marker <= kSof15) || marker == kSos || marker == kDqt || marker == kDri ||
           marker == kApp0 || marker == kApp14;
  }

  ByteSpan take(std::size_t max_count) {
    if (current_.empty()) advance();
    const ByteSpan bytes = current_.subspan(0, max_count);
    current_ = current_.subspan(bytes.size());
    return bytes;
  }

  /// stb_image's format detection rewinds only within its first read, which must hold the 8-byte PNG
  /// signature. So that read continues past SOI.
  static int read(void* self, char* data, int size) {
    auto& stream = *static_cast<StbStream*>(self);
    std::size_t count = 0;
    for (int parts = std::exchange(stream.is_first_read_, false) ? 2 : 1; parts > 0; --parts) {
      const ByteSpan bytes = stream.take(static_cast<std::size_t>(size) - count);
      if (!bytes.empty()) std::memcpy(data + count, bytes.data(), bytes.size());
      count += bytes.size();
    }
    return static_cast<int>(count);
  }

  /// stb_image skips only within a segment. From 2.31 it also passes a negative count when it finishes.
  static void skip(void* self, int count) {
    auto& stream = *static_cast<StbStream*>(self);
    if (count > 0) stream.current_ = stream.current_.subspan(static_cast<std::size_t>(count));
  }

  static int is_at_end(void* self) {
    auto& stream = *static_cast<StbStream*>(self);
    if (std::exchange(stream.is_in_entropy_data_, false)) stream.is_in_scan_ = false;
    return stream.has_reached_eoi_ ? 1 : 0;
  }

  SegmentReader reader_;
  int remaining_scans_;
  ByteSpan current_;
  ByteSpan next_;
  int zero_count_ = 0;
  bool is_first_read_ = true;
  bool is_in_scan_ = false;
  bool is_in_entropy_data_ = false;
  bool has_reached_eoi_ = false;
};

}  // namespace snellen::detail::jpeg
