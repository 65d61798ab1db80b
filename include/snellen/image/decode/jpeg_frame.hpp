// The state that a JPEG's segments build up: the frame, its tables, and the coefficients that scans have
// coded. stb_image does not check that a scan's tables exist, or that the scans are complete.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/decode/byte_span.hpp"
#include "snellen/image/decode/errors.hpp"
#include "snellen/image/decode/jpeg_default_tables.hpp"
#include "snellen/image/decode/jpeg_segments.hpp"

namespace snellen::detail::jpeg {

struct ScanComponent {
  std::size_t index = 0;  ///< In the frame header.
  int blocks_per_mcu = 0;
  ByteSpan dc_table, ac_table;  ///< The number of codes of each length from 1 to 16, then their symbols.
};

struct Scan {
  std::array<ScanComponent, 4> components;
  std::size_t component_count = 0;
  int first_coefficient = 0;
  int last_coefficient = 63;
  bool is_refinement = false;  ///< Whether it adds one bit to coefficients of an earlier scan.
  std::int64_t mcu_count = 0;
  std::int64_t mcus_per_interval = 0;  ///< Between restart markers; `mcu_count` if there are none.
};

class Frame {
 public:
  Frame() {
    static_cast<void>(add_huffman_tables(ByteSpan(kDefaultDhtSegment, sizeof kDefaultDhtSegment).subspan(4)));
  }

  /// Reads any segment other than SOS.
  [[gnu::cold]] Status add_segment(const Segment& segment) {
    const ByteSpan payload = segment.get_payload();
    if (segment.bytes.size() < 4)
      return make_corrupt_image_error("JPEG", "a segment's length is ", segment.bytes.size() - 2,
                                      "; expected at least 2");
    if (segment.marker == kDht) return add_huffman_tables(payload);
    if (segment.marker >= kSof0 && segment.marker <= kSof15)
      return read_frame_header(segment.marker, payload);
    if (segment.marker == kDri) restart_interval_ = payload.read_big_endian(0, 2);
    // Each quantization table is a precision and id, then 64 values of one or two bytes.
    for (ByteSpan table = payload; segment.marker == kDqt && !table.empty();
         table = table.subspan(table[0] < 16 ? 65 : 129))
      quantization_tables_[table[0] % 16] = true;
    return {};
  }

  /// Reads an SOS segment: a component count, an id and table ids for each component, the coefficient range,
  /// and the successive approximation bits.
  [[gnu::cold]] Result<Scan> add_scan(const Segment& segment) {
    const ByteSpan header = segment.get_payload();
    Scan scan;
    scan.component_count = header[0];
    if (scan.component_count == 0 || scan.component_count > 4)
      return make_corrupt_image_error("JPEG", "a scan's component count is ", header[0], "; expected 1 to 4");
    const ByteSpan selection = header.subspan(1 + 2 * scan.component_count);
    if (is_progressive_) {
      scan.first_coefficient = selection[0];
      scan.last_coefficient = selection[1];
      scan.is_refinement = selection[2] >= 16;
      const bool is_dc = scan.last_coefficient == 0;
      if (scan.first_coefficient > scan.last_coefficient || scan.last_coefficient > 63 ||
          (!is_dc && (scan.first_coefficient == 0 || scan.component_count > 1)))
        return make_corrupt_image_error("JPEG", "a progressive scan's coefficient range is invalid");
    }
    for (std::size_t i = 0; i < scan.component_count; ++i) {
      const Result<ScanComponent> component = read_scan_component(header.subspan(1 + 2 * i), scan);
      if (!component) return component.error();
      scan.components[i] = *component;
      const bool codes_lowest_bit = !is_progressive_ || selection[2] % 16 == 0;
      for (int k = scan.first_coefficient; codes_lowest_bit && k <= scan.last_coefficient; ++k)
        complete_coefficients_[64 * component->index + k] = true;
    }
    // An interleaved scan's MCU holds every component. In a single-component scan, an MCU is one block.
    const Size sampling = scan.component_count == 1 ? get_sampling(scan.components[0].index) : Size{1, 1};
    scan.mcu_count = std::int64_t{ceil_div(get_size().width * sampling.width, 8 * max_sampling_.width)} *
                     ceil_div(get_size().height * sampling.height, 8 * max_sampling_.height);
    scan.mcus_per_interval =
        restart_interval_ > 0 ? restart_interval_ : std::max<std::int64_t>(scan.mcu_count, 1);
    // A DC coefficient takes at least one bit, so a small file cannot cause a large allocation. stb_image
    // stops at the first missing restart marker and leaves the rest of the image unwritten.
    const auto bit_count = 8 * static_cast<std::int64_t>(segment.entropy_data.size());
    if ((scan.first_coefficient == 0 && scan.mcu_count > bit_count) ||
        segment.restart_count + 1 < ceil_div(scan.mcu_count, scan.mcus_per_interval))
      return make_truncated_image_error("JPEG");
    return scan;
  }

  Size get_size() const {
    return {static_cast<int>(header_.read_big_endian(3, 2)), static_cast<int>(header_.read_big_endian(1, 2))};
  }
  std::size_t get_component_count() const { return header_[5]; }
  bool is_progressive() const { return is_progressive_; }

  /// Whether every bit of every coefficient has been coded. A progressive file that is cut between two scans
  /// is otherwise valid, and decodes to a blurred image.
  bool is_complete() const {
    return !header_.empty() && complete_coefficients_.count() == 64 * get_component_count();
  }

 private:
  /// The precision, height, width and component count, then each component's id, sampling factors and
  /// quantization table id.
  [[gnu::cold]] Status read_frame_header(std::uint8_t marker, ByteSpan header) {
    if (marker >= kSof9) return make_unsupported_image_error("JPEG", "arithmetic coding");
    if (marker > kSof2) return make_unsupported_image_error("JPEG", "lossless or hierarchical coding");
    if (!header_.empty()) return make_corrupt_image_error("JPEG", "the frame header is repeated");
    if (header[0] == 12) return make_unsupported_image_error("JPEG", "12-bit samples");
    if (header[5] == 0 || header[5] > 4)
      return make_corrupt_image_error("JPEG", "the component count is ", header[5], "; expected 1 to 4");
    header_ = header;
    is_progressive_ = marker == kSof2;
    for (std::size_t i = 0; i < get_component_count(); ++i) {
      max_sampling_ = {std::max(max_sampling_.width, get_sampling(i).width),
                       std::max(max_sampling_.height, get_sampling(i).height)};
    }
    // Older versions of stb_image read past the rows of such a component.
    for (std::size_t i = 0; i < get_component_count(); ++i) {
      const auto [horizontal, vertical] = get_sampling(i);
      if (horizontal == 0 || vertical == 0 || max_sampling_.width % horizontal != 0 ||
          max_sampling_.height % vertical != 0)
        return make_unsupported_image_error("JPEG", "a non-integer subsampling ratio");
    }
    return {};
  }

  /// Each table is a class and id, 16 code counts, and the symbols. Before 2.28, stb_image overflows a buffer
  /// if there are over 256.
  [[gnu::cold]] Status add_huffman_tables(ByteSpan tables) {
    while (!tables.empty()) {
      std::size_t code_count = 0;
      for (std::size_t length = 1; length <= 16; ++length) code_count += tables[length];
      if (code_count > 256)
        return make_corrupt_image_error("JPEG", "a Huffman table's code count is ", code_count,
                                        "; expected at most 256");
      if (tables[0] / 16 > 1 || tables[0] % 16 > 3 || !tables.contains(17, code_count))
        return make_corrupt_image_error("JPEG", "a DHT segment is invalid");
      huffman_tables_[tables[0] / 16][tables[0] % 16] = tables.subspan(1, 16 + code_count);
      tables = tables.subspan(17 + code_count);
    }
    return {};
  }

  [[gnu::cold]] Result<ScanComponent> read_scan_component(ByteSpan entry, const Scan& scan) const {
    std::size_t index = 0;
    while (index < get_component_count() && header_[6 + 3 * index] != entry[0]) ++index;
    if (index == get_component_count())
      return make_corrupt_image_error("JPEG", "a scan's component id is ", entry[0],
                                      "; expected an id in the frame header");
    const auto get_table = [&](int table_class, int id) {
      return id < 4 ? huffman_tables_[table_class][id] : ByteSpan();
    };
    const ScanComponent component{
        index, scan.component_count == 1 ? 1 : static_cast<int>(get_sampling(index).area()),
        get_table(0, entry[1] / 16), get_table(1, entry[1] % 16)};
    if ((scan.first_coefficient == 0 && !scan.is_refinement && component.dc_table.empty()) ||
        (scan.last_coefficient > 0 && component.ac_table.empty()))
      return make_corrupt_image_error("JPEG", "a Huffman table is missing");
    if (!quantization_tables_[header_[8 + 3 * index]])
      return make_corrupt_image_error("JPEG", "a quantization table is missing");
    return component;
  }

  Size get_sampling(std::size_t component) const {
    return {header_[7 + 3 * component] / 16, header_[7 + 3 * component] % 16};
  }

  ByteSpan header_;
  bool is_progressive_ = false;
  Size max_sampling_{1, 1};
  std::int64_t restart_interval_ = 0;
  std::array<std::array<ByteSpan, 4>, 2> huffman_tables_{};  ///< By class (DC or AC), then id.
  std::bitset<256> quantization_tables_;
  std::bitset<256> complete_coefficients_;  ///< By component, then coefficient.
};

}  // namespace snellen::detail::jpeg
