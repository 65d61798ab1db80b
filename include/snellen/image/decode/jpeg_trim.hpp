// Finds the exact end of a JPEG's entropy-coded data by parsing its Huffman codes (ITU-T T.81, F.2.2 and
// G.1.2). This slow path is for files with extraneous bytes before a marker, and for files without an EOI
// marker.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "snellen/core/bytes.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/errors.hpp"
#include "snellen/image/decode/jpeg_frame.hpp"
#include "snellen/image/decode/jpeg_segments.hpp"

namespace snellen::detail::jpeg {

/// Parses the blocks of one restart interval, without reconstructing their coefficients.
class IntervalParser {
 public:
  IntervalParser(ByteSpan data, const Scan& scan) : data_(data), scan_(scan) {}

  /// `nonzero_mask` has a bit for each of the block's nonzero AC coefficients, which refinement scans need.
  void skip_block(const ScanComponent& component, std::uint64_t& nonzero_mask) {
    if (scan_.first_coefficient == 0)
      read_bits(scan_.is_refinement ? 1 : read_symbol(component.dc_table) % 16);
    int k = std::max(1, scan_.first_coefficient);
    while (k <= scan_.last_coefficient && eob_run_ == 0) {
      const int symbol = read_symbol(component.ac_table);
      const int zero_run = symbol / 16;
      const int magnitude_bits = symbol % 16;
      if (magnitude_bits == 0 && zero_run < 15) {
        const bool is_sequential = scan_.first_coefficient == 0;
        eob_run_ = is_sequential ? 1 : (1 << zero_run) + read_bits(zero_run);
        break;
      }
      read_bits(magnitude_bits);
      k = scan_.is_refinement ? skip_corrections(k, zero_run, nonzero_mask) : k + zero_run;
      if (magnitude_bits > 0 && k < 64) nonzero_mask |= std::uint64_t{1} << k;
      ++k;
    }
    if (eob_run_ == 0) return;
    if (scan_.is_refinement) skip_corrections(k, 64, nonzero_mask);
    --eob_run_;
  }

  /// Whether the parser met an invalid code or read past the data.
  bool has_failed() const { return has_invalid_code_ || is_overrun(); }
  bool is_overrun() const { return offset_ > data_.size(); }
  std::size_t get_consumed_bytes() const { return offset_; }

 private:
  int read_bit() {
    if (bit_count_ == 0) read_byte();
    return (byte_ >> --bit_count_) & 1;
  }

  [[gnu::noinline]] void read_byte() {
    byte_ = data_[offset_++];
    // Any fill bytes, and then the stuffed zero.
    for (std::uint8_t next = byte_; next == 0xFF;) next = data_[offset_++];
    bit_count_ = 8;
  }

  int read_bits(int count) {
    int value = 0;
    for (int i = 0; i < count; ++i) value = 2 * value + read_bit();
    return value;
  }

  /// The codes are canonical: those of one length are consecutive, and follow the shorter ones.
  int read_symbol(ByteSpan table) {
    int rank = 0;
    int symbol_index = 0;
    for (int length = 0; length < 16; ++length) {
      rank = 2 * rank + read_bit();
      if (rank < table[length]) return table[16 + symbol_index + rank];
      rank -= table[length];
      symbol_index += table[length];
    }
    has_invalid_code_ = true;
    return 0;
  }

  /// From coefficient `k`, passes `zero_run` zero coefficients and reads a correction bit for each nonzero
  /// one. Returns the index of the next zero coefficient.
  int skip_corrections(int k, int zero_run, std::uint64_t nonzero_mask) {
    for (; k <= scan_.last_coefficient; ++k) {
      if (((nonzero_mask >> k) & 1) != 0) {
        read_bit();
      } else if (zero_run-- == 0) {
        break;
      }
    }
    return k;
  }

  ByteSpan data_;
  const Scan& scan_;
  std::size_t offset_ = 0;
  std::uint8_t byte_ = 0;
  int bit_count_ = 0;
  int eob_run_ = 0;
  bool has_invalid_code_ = false;
};

/// Copies the intervals of `scan` from `data` to `output`, without the bytes that follow their last blocks.
/// `nonzero_masks` has one element for each MCU of a progressive AC scan, and is null for other scans.
/// Returns the end of the output.
[[gnu::noinline]] inline Result<std::uint8_t*> trim_scan(ByteSpan data, const Scan& scan,
                                                         std::uint64_t* nonzero_masks, std::uint8_t* output) {
  for (std::int64_t mcu = 0; mcu < scan.mcu_count;) {
    const std::size_t marker_offset = find_marker(data, 0);
    IntervalParser parser(data.subspan(0, marker_offset), scan);
    for (const std::int64_t end = std::min(scan.mcu_count, mcu + scan.mcus_per_interval); mcu < end; ++mcu) {
      std::uint64_t unused_mask = 0;
      for (std::size_t i = 0; i < scan.component_count; ++i) {
        for (int block = 0; block < scan.components[i].blocks_per_mcu; ++block)
          parser.skip_block(scan.components[i], nonzero_masks != nullptr ? nonzero_masks[mcu] : unused_mask);
      }
      if (parser.is_overrun()) return make_truncated_image_error("JPEG");
      if (parser.has_failed()) return make_corrupt_image_error("JPEG", "a Huffman code is invalid");
    }
    output = std::copy_n(data.data(), parser.get_consumed_bytes(), output);
    const ByteSpan restart_marker = data.subspan(marker_offset, mcu < scan.mcu_count ? 2 : 0);
    output = std::copy_n(restart_marker.data(), restart_marker.size(), output);
    data = data.subspan(marker_offset + 2);
  }
  return output;
}

/// A copy of the validated `file` in which every scan ends with its last block, and EOI follows the last
/// scan.
[[gnu::cold]] inline Result<Bytes> trim_scans(ByteSpan file) {
  Result<Bytes> copy = Bytes::allocate(file.size() + 2);
  if (!copy) return copy;
  std::uint8_t* output = std::copy_n(file.data(), 2, copy->data());
  std::array<Bytes, 4> nonzero_masks;
  Frame frame;
  for (SegmentReader reader(file); !frame.is_complete();) {
    const Segment segment = *reader.read_segment();
    output = std::copy_n(segment.bytes.data(), segment.bytes.size(), output);
    if (segment.marker != kSos) {
      static_cast<void>(frame.add_segment(segment));
      continue;
    }
    const Scan scan = *frame.add_scan(segment);
    Bytes& masks = nonzero_masks[scan.components[0].index];
    const bool needs_masks = scan.first_coefficient > 0;
    if (needs_masks && masks.size() == 0) {
      Result<Bytes> block = Bytes::allocate(static_cast<std::size_t>(scan.mcu_count) * sizeof(std::uint64_t));
      if (!block) return block;
      masks = *std::move(block);
      std::fill_n(masks.data(), masks.size(), 0);
    }
    const Result<std::uint8_t*> end =
        trim_scan(segment.entropy_data, scan,
                  needs_masks ? reinterpret_cast<std::uint64_t*>(masks.data()) : nullptr, output);
    if (!end) return end.error();
    output = *end;
  }
  // The unused space becomes fill bytes before EOI.
  std::uint8_t* const last_byte = copy->data() + copy->size() - 1;
  std::fill(output, last_byte, 0xFF);
  *last_byte = kEoi;
  return copy;
}

}  // namespace snellen::detail::jpeg
