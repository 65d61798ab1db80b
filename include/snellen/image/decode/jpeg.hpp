// The JPEG decoder: validates the segments, which stb_image does not, then has stb_image decode the pixels.
#pragma once

#include <cstdint>
#include <optional>

#include "snellen/core/bytes.hpp"
#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/errors.hpp"
#include "snellen/image/decode/header.hpp"
#include "snellen/image/decode/jpeg_frame.hpp"
#include "snellen/image/decode/jpeg_segments.hpp"
#include "snellen/image/decode/jpeg_stream.hpp"
#include "snellen/image/decode/jpeg_trim.hpp"
#include "snellen/image/decode/stb_errors.hpp"
#include "snellen/image/orientation.hpp"

namespace snellen::detail {

class JpegDecoder {
 public:
  explicit JpegDecoder(ByteSpan file) : file_(file) {}

  /// Reads up to the scan that completes the frame. Anything after it is a trailer.
  [[gnu::cold]] Result<ImageHeader> read_header() {
    jpeg::SegmentReader reader(file_);
    while (!frame_.is_complete()) {
      if (reader.peek_marker() == jpeg::kEoi) return make_corrupt_image_error("JPEG", "a scan is missing");
      const std::optional<jpeg::Segment> segment = reader.read_segment();
      if (!segment) return make_truncated_image_error("JPEG");
      const Status status = segment->marker == jpeg::kSos ? add_scan(*segment) : add_segment(*segment);
      if (!status) return status.error();
    }
    has_eoi_ = reader.peek_marker() == jpeg::kEoi;
    // stb_image would read the channels as YCbCr.
    if (frame_.get_component_count() == 4 && !has_adobe_segment_)
      return make_unsupported_image_error("JPEG", "CMYK without an Adobe segment");
    return ImageHeader{frame_.get_size().width, frame_.get_size().height, orientation_.value_or(1)};
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) const {
    if (stb::kStopsAtMarkerLookahead && frame_.is_progressive() && has_restart_markers_) {
      return make_unsupported_image_error(
          "JPEG",
          "progressive scans with restart markers, which stb_image misreads from 2.31; build with 2.30");
    }
    Result<Image> image = decode_with_stb(file_, size, has_eoi_);
    if (image || image.error().code != ErrorCode::bad_image) return image;
    const Result<Bytes> trimmed = jpeg::trim_scans(file_);
    if (!trimmed) return trimmed.error();
    return decode_with_stb({trimmed->data(), trimmed->size()}, size, true);
  }

 private:
  /// Encoders write about ten. Each scan is a pass over the image, and can take only a few bytes.
  static constexpr int kMaxScanCount = 100;

  [[gnu::cold]] Status add_segment(const jpeg::Segment& segment) {
    const ByteSpan payload = segment.get_payload();
    if (segment.marker == jpeg::kApp14 && payload.matches(0, "Adobe")) has_adobe_segment_ = true;
    if (segment.marker == jpeg::kApp1 && !orientation_ && payload.matches(0, kExifPrefix))
      orientation_ = read_exif_orientation(payload.data(), payload.size());
    return frame_.add_segment(segment);
  }

  [[gnu::cold]] Status add_scan(const jpeg::Segment& segment) {
    if (++scan_count_ > kMaxScanCount)
      return make_error(ErrorCode::too_large, {"the JPEG file has more than ", kMaxScanCount, " scans"});
    const Result<jpeg::Scan> scan = frame_.add_scan(segment);
    if (!scan) return scan.error();
    has_restart_markers_ = has_restart_markers_ || scan->mcus_per_interval < scan->mcu_count;
    return {};
  }

  /// Without EOI the file may have been cut anywhere, so stb_image must not read past the last scan.
  Result<Image> decode_with_stb(ByteSpan file, Size size, bool has_eoi) const {
    if (const Status status = reset_stb_allocator(file.size(), size); !status) return status.error();
    jpeg::StbStream stream(file, scan_count_);
    const stb::stbi_io_callbacks callbacks = jpeg::StbStream::get_callbacks();
    std::uint8_t* const rgb =
        stb::stbi_load_from_callbacks(&callbacks, &stream, &size.width, &size.height, nullptr, 3);
    Image image = Image::adopt(rgb, size);
    if (stream.has_truncated_scan() || (!has_eoi && stream.has_read_past_last_scan()))
      return make_truncated_image_error("JPEG");
    if (rgb == nullptr || !stream.has_reached_eoi()) return make_stb_error("JPEG");
    return image;
  }

  ByteSpan file_;
  jpeg::Frame frame_;
  std::optional<int> orientation_;
  int scan_count_ = 0;
  bool has_adobe_segment_ = false;
  bool has_restart_markers_ = false;
  bool has_eoi_ = false;
};

}  // namespace snellen::detail
