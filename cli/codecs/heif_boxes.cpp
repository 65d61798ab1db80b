#include "codecs/heif_boxes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace snellen::cli {
namespace {

struct IsoBox {
  std::string_view type;
  std::string_view payload;
};

/// A full box's payload starts with a version byte and three bytes of flags.
constexpr std::size_t kFullBoxHeaderSize = 4;

std::string_view skip_bytes(std::string_view data, std::uint64_t count) {
  return data.substr(std::min<std::uint64_t>(count, data.size()));
}

/// Big-endian. Bytes past the end are zero.
std::uint64_t read_integer(std::string_view data, std::uint64_t offset, int byte_count) {
  std::uint64_t value = 0;
  for (int i = 0; i < byte_count; ++i, ++offset)
    value = value << 8 | (offset < data.size() ? static_cast<std::uint8_t>(data[offset]) : 0);
  return value;
}

std::string encode_integer(std::uint64_t value, int byte_count) {
  std::string bytes;
  while (byte_count-- > 0) bytes += static_cast<char>(value >> (8 * byte_count));
  return bytes;
}

std::string encode_box(std::string_view type, std::string_view payload) {
  return encode_integer(payload.size() + 8, 4).append(type).append(payload);
}

std::string encode_full_box(std::string_view type, std::string_view payload, int version = 0) {
  return encode_box(type, encode_integer(version << 24, 4).append(payload));
}

std::vector<IsoBox> list_boxes(std::string_view data) {
  std::vector<IsoBox> boxes;
  while (data.size() >= 8) {
    const std::uint64_t size_field = read_integer(data, 0, 4);
    const std::uint64_t header_size = size_field == 1 ? 16 : 8;
    const std::uint64_t size = size_field == 1   ? read_integer(data, 8, 8)
                               : size_field == 0 ? data.size()
                                                 : size_field;
    if (size < header_size || size > data.size()) break;
    boxes.push_back({data.substr(4, 4), data.substr(header_size, size - header_size)});
    data.remove_prefix(size);
  }
  return boxes;
}

/// The payload of the first box at `path` below `data`, or an empty one.
std::string_view find_box(std::string_view data, std::initializer_list<std::string_view> path) {
  for (const std::string_view type : path) {
    const std::vector<IsoBox> boxes = list_boxes(data);
    const auto box = std::ranges::find(boxes, type, &IsoBox::type);
    if (box == boxes.end()) return {};
    data = type == "meta" ? skip_bytes(box->payload, kFullBoxHeaderSize) : box->payload;
  }
  return data;
}

std::vector<IsoBox> list_item_properties(std::string_view file, unsigned item_id) {
  const std::vector<IsoBox> all_properties = list_boxes(find_box(file, {"meta", "iprp", "ipco"}));
  const std::string_view map = find_box(file, {"meta", "iprp", "ipma"});
  const int id_size = read_integer(map, 0, 1) == 0 ? 2 : 4;
  const int index_size = (read_integer(map, 3, 1) & 1) == 0 ? 1 : 2;
  std::vector<IsoBox> properties;
  // Each entry is an item id, a count, and one-based indices whose top bit marks an essential property.
  for (std::uint64_t offset = kFullBoxHeaderSize + 4; offset < map.size();) {
    const bool is_item = read_integer(map, offset, id_size) == item_id;
    const std::uint64_t count = read_integer(map, offset + id_size, 1);
    offset += id_size + 1;
    for (std::uint64_t i = 0; i < count; ++i, offset += index_size) {
      const std::uint64_t index = read_integer(map, offset, index_size) & ((1U << (8 * index_size - 1)) - 1);
      if (is_item && index >= 1 && index <= all_properties.size())
        properties.push_back(all_properties[index - 1]);
    }
  }
  return properties;
}

/// Four fractions: the width, the height, and the offset of the centre along each axis.
Rect read_clean_aperture(std::string_view clap, Size size) {
  const auto read_fraction = [&](int index) {
    return static_cast<std::int32_t>(read_integer(clap, 8 * index, 4)) /
           std::max<double>(1, read_integer(clap, 8 * index + 4, 4));
  };
  const auto read_length = [&](int axis, int side) {
    return static_cast<int>(std::clamp<double>(std::round(read_fraction(axis)), 1, side));
  };
  const auto read_start = [&](int axis, int side) {
    const int slack = side - read_length(axis, side);
    return static_cast<int>(std::clamp<double>(read_fraction(2 + axis) + slack / 2.0, 0, slack));
  };
  return {read_start(0, size.width), read_start(1, size.height), read_length(0, size.width),
          read_length(1, size.height)};
}

/// The first sample of a track, as an image item.
struct TrackFrame {
  std::string_view item_type;
  std::vector<std::string> properties;
  std::string_view data;
  std::uint64_t size = 0;  ///< Exceeds that of `data` in a truncated file.
};

std::optional<TrackFrame> find_first_frame(std::string_view file,
                                           std::initializer_list<std::string_view> handlers) {
  for (const IsoBox& track : list_boxes(find_box(file, {"moov"}))) {
    const std::string_view handler = skip_bytes(find_box(track.payload, {"mdia", "hdlr"}), 8).substr(0, 4);
    const std::string_view table = find_box(track.payload, {"mdia", "minf", "stbl"});
    const std::vector<IsoBox> entries = list_boxes(skip_bytes(find_box(table, {"stsd"}), 8));
    if (track.type != "trak" || !std::ranges::contains(handlers, handler) || entries.empty()) continue;

    // A VisualSampleEntry has its width and height at byte 24, and its child boxes from byte 78.
    const std::string_view entry = entries[0].payload;
    TrackFrame frame{entries[0].type, {}, {}};
    frame.properties.push_back(encode_full_box("ispe", encode_integer(read_integer(entry, 24, 2), 4) +
                                                           encode_integer(read_integer(entry, 26, 2), 4)));
    for (const auto& [type, payload] : list_boxes(skip_bytes(entry, 78))) {
      constexpr std::array<std::string_view, 5> kPropertyTypes{"av1C", "hvcC", "colr", "clap", "auxi"};
      // An `ipma` index has 7 bits.
      if (!std::ranges::contains(kPropertyTypes, type) || frame.properties.size() == 63) continue;
      frame.properties.push_back(encode_box(type == "auxi" ? "auxC" : type, payload));
    }
    const std::string_view sizes = find_box(table, {"stsz"});
    const std::uint64_t common_size = read_integer(sizes, 4, 4);
    frame.size = common_size != 0 ? common_size : read_integer(sizes, 12, 4);
    const std::uint64_t offset =
        read_integer(find_box(table, {"stco"}), 8, 4) + read_integer(find_box(table, {"co64"}), 8, 8);
    frame.data = skip_bytes(file, offset).substr(0, frame.size);
    return frame;
  }
  return std::nullopt;
}

/// The `meta` box of items 1 and up, whose data is contiguous from `data_offset`. Item 2 is the alpha of
/// item 1.
std::string encode_meta_box(const std::vector<TrackFrame>& frames, std::uint64_t data_offset) {
  // In `iloc`, 0x4400 gives offsets and lengths four bytes each.
  std::string locations = encode_integer(0x4400, 2) + encode_integer(frames.size(), 2);
  std::string item_infos = encode_integer(frames.size(), 2);
  std::string associations = encode_integer(frames.size(), 4);
  std::string properties;
  int property_count = 0;
  for (int id = 0; const TrackFrame& frame : frames) {
    const std::string id_and_zero = encode_integer(++id, 2) + encode_integer(0, 2);
    locations +=
        id_and_zero + encode_integer(1, 2) + encode_integer(data_offset, 4) + encode_integer(frame.size, 4);
    data_offset += frame.size;
    item_infos += encode_full_box("infe", id_and_zero + std::string(frame.item_type) + '\0', 2);
    associations += encode_integer(id, 2) + encode_integer(frame.properties.size(), 1);
    for (const std::string& property : frame.properties) {
      properties += property;
      associations += encode_integer(++property_count, 1);
    }
  }
  const std::string alpha_reference =
      encode_box("auxl", encode_integer(2, 2) + encode_integer(1, 2) + encode_integer(1, 2));
  return encode_full_box(
      "meta", encode_full_box("hdlr", std::string(4, 0) + "pict" + std::string(13, 0)) +
                  encode_full_box("pitm", encode_integer(1, 2)) + encode_full_box("iloc", locations) +
                  encode_full_box("iinf", item_infos) +
                  (frames.size() > 1 ? encode_full_box("iref", alpha_reference) : "") +
                  encode_box("iprp", encode_box("ipco", properties) + encode_full_box("ipma", associations)));
}

}  // namespace

HeifTransform read_heif_transform(std::string_view file, unsigned item_id, Size size) {
  HeifTransform transform{{0, 0, size.width, size.height}};
  for (const auto& [type, payload] : list_item_properties(file, item_id)) {
    if (type == "clap") transform.crop = read_clean_aperture(payload, size);
    if (type == "irot") transform.quarter_turns = -static_cast<int>(read_integer(payload, 0, 1) % 4);
    if (type == "imir") transform.mirror_orientation = read_integer(payload, 0, 1) % 2 == 1 ? 2 : 4;
  }
  return transform;
}

bool has_shared_auxiliary_image(std::string_view file) {
  const std::string_view references = find_box(file, {"meta", "iref"});
  const int id_size = read_integer(references, 0, 1) == 0 ? 2 : 4;
  return std::ranges::any_of(list_boxes(skip_bytes(references, kFullBoxHeaderSize)), [&](const IsoBox& box) {
    return box.type == "auxl" && read_integer(box.payload, id_size, 2) > 1;
  });
}

std::optional<std::string> extract_first_frame(std::string_view file) {
  if (!find_box(file, {"meta", "pitm"}).empty()) return std::nullopt;
  const std::optional<TrackFrame> colour = find_first_frame(file, {"pict", "vide"});
  if (!colour) return std::nullopt;
  std::vector frames{*colour};
  if (const std::optional<TrackFrame> alpha = find_first_frame(file, {"auxv"})) frames.push_back(*alpha);
  std::string data;
  for (const TrackFrame& frame : frames) data += frame.data;
  const std::string brand = colour->item_type == "av01" ? "avif" : "heic";
  const std::string file_type = encode_box("ftyp", brand + std::string(4, 0) + brand + "mif1");
  const std::size_t data_offset = file_type.size() + encode_meta_box(frames, 0).size() + 8;
  return file_type + encode_meta_box(frames, data_offset) + encode_box("mdat", data);
}

}  // namespace snellen::cli
