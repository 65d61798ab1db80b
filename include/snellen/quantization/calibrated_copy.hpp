// Copies a model file, replacing its calibration ranges.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "snellen/core/bytes.hpp"
#include "snellen/model/model_file.hpp"

namespace snellen::detail {

/// By convolution, then by channel.
using CalibrationRanges = std::map<std::string, std::vector<ChannelRange>>;

inline Result<Bytes> write_calibrated_copy(const Gguf& gguf, const CalibrationRanges& ranges) {
  std::string header = "GGUF";
  const auto append_value = [&](auto value) {
    header.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const auto append_key = [&](const std::string& key, GgufType type) {
    append_value(std::uint64_t{key.size()});
    header += key;
    append_value(type);
  };

  std::vector<std::string_view> copied_entries;
  for (const auto& [key, value] : gguf.values) {
    if (key != kChecksumKey && key.rfind(kCalibrationPrefix, 0) != 0) copied_entries.push_back(value.entry);
  }
  append_value(std::uint32_t{3});
  append_value(std::uint64_t{gguf.tensors.size()});
  append_value(std::uint64_t{copied_entries.size() + 1 + ranges.size()});
  for (const std::string_view entry : copied_entries) header += entry;
  append_key(kChecksumKey, GgufType::u32);
  const std::size_t checksum_offset = header.size();
  append_value(std::uint32_t{0});
  for (const auto& [name, values] : ranges) {
    append_key(kCalibrationPrefix + name, GgufType::array);
    append_value(GgufType::f32);
    append_value(std::uint64_t{3 * values.size()});
    for (const ChannelRange& range : values) {
      for (const float value : {range.min, range.max, range.mean}) append_value(value);
    }
  }
  header += gguf.tensor_index;
  header.resize(round_up(header.size(), gguf.alignment));

  auto file = Bytes::allocate(header.size() + gguf.tensor_data.size());
  if (!file) return file;
  char* const bytes = reinterpret_cast<char*>(file->data());
  header.copy(bytes, header.size());
  gguf.tensor_data.copy(bytes + header.size(), gguf.tensor_data.size());
  const std::uint32_t checksum = compute_model_checksum({bytes, file->size()}, checksum_offset);
  std::memcpy(bytes + checksum_offset, &checksum, sizeof checksum);
  return file;
}

}  // namespace snellen::detail
