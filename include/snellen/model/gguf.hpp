// Indexes a GGUF file without copying it. It is independent of any architecture.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "snellen/core/geometry.hpp"
#include "snellen/core/out_of_memory.hpp"
#include "snellen/core/result.hpp"

namespace snellen::detail {

/// Reads little-endian values. Past the end it returns zeros, and has_overrun() becomes true.
class GgufReader {
 public:
  explicit GgufReader(std::string_view bytes) : remaining_(bytes) {}

  bool has_overrun() const { return overrun_; }
  const char* get_position() const { return remaining_.data(); }

  std::string_view read_bytes(std::uint64_t count, std::size_t element_bytes = 1) {
    overrun_ = overrun_ || count > remaining_.size() / element_bytes;
    const std::string_view taken =
        remaining_.substr(0, overrun_ ? 0 : static_cast<std::size_t>(count) * element_bytes);
    remaining_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T read() {
    T value{};
    read_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view read_string() { return read_bytes(read<std::uint64_t>()); }

 private:
  std::string_view remaining_;
  bool overrun_ = false;
};

enum class GgufType : std::uint32_t { u32 = 4, f32 = 6, boolean = 7, string = 8, array = 9 };

struct GgufValue {
  GgufType type{};  ///< Of the elements, in an array.
  std::uint64_t count = 1;
  std::string_view data;
  std::string_view entry;  ///< The whole serialised entry, including the key.
};

struct GgufTensor {
  std::array<std::uint64_t, 4> dimensions{1, 1, 1, 1};  ///< Innermost first.
  bool is_f16 = false;
  std::uint64_t count = 1;
  std::uint64_t offset = 0;

  std::uint64_t get_byte_count() const { return count * (is_f16 ? 2 : 4); }
};

inline Error make_model_error(MessageParts parts) {
  return make_error(ErrorCode::bad_model, parts);
}

/// Text from a model file, made safe for a message: printable ASCII, and at most 64 characters.
inline std::string sanitize_text(std::string_view text) {
  std::string result(text.substr(0, 64));
  std::replace_if(result.begin(), result.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

struct Gguf {
  /// Of keys, and of tensors: some forty times what the deepest YOLOv5 has.
  static constexpr std::uint64_t kMaxEntries = 16384;

  std::map<std::string_view, GgufValue> values;
  std::map<std::string_view, GgufTensor> tensors;
  std::string_view tensor_index;
  std::string_view tensor_data;
  std::size_t alignment = 32;

  [[gnu::cold]] static Result<Gguf> parse(std::string_view file) {
    if (file.empty()) return make_model_error({"the model file is empty"});
    if (file.substr(0, 23) == "version https://git-lfs") {
      return make_model_error({"this is a Git LFS pointer, not a model: run `git lfs pull`"});
    }
    if (file.substr(0, 2) == "PK")
      return make_model_error({"this is a checkpoint, not a model: run snellen-convert on it"});
    GgufReader reader(file);
    if (reader.read_bytes(4) != "GGUF") return make_model_error({"not a GGUF model file"});
    const auto version = reader.read<std::uint32_t>();
    if (version != 3 && !reader.has_overrun()) {
      return make_model_error({"the file has GGUF version ", version, "; expected 3, little-endian"});
    }
    auto tensor_count = reader.read<std::uint64_t>();
    auto value_count = reader.read<std::uint64_t>();
    if (std::max(tensor_count, value_count) > kMaxEntries)
      return make_model_error({"the model has more than ", kMaxEntries, " tensors or keys"});
    constexpr std::uint64_t kEntryBytes = 160;  // A map's node, and a tensor's span.
    if (!can_allocate((tensor_count + value_count) * kEntryBytes)) return make_out_of_memory_error();

    Gguf gguf;
    Status status;
    for (; value_count > 0 && status && !reader.has_overrun(); --value_count)
      status = gguf.parse_value(reader);
    const char* const index = reader.get_position();
    for (; tensor_count > 0 && status && !reader.has_overrun(); --tensor_count)
      status = gguf.parse_tensor(reader);
    if (reader.has_overrun()) return make_truncation_error();
    if (!status) return status.error();
    gguf.tensor_index = get_bytes_since(index, reader);
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a position, not a C string.
    status = gguf.locate_data(file, get_bytes_since(file.data(), reader).size());
    if (!status) return status.error();
    return gguf;
  }

 private:
  static Error make_truncation_error() { return make_model_error({"the model file is truncated"}); }

  static Error make_entry_error(const char* kind, std::string_view name, MessageParts problem) {
    return make_model_error({"the model file is damaged: ", kind, " `", sanitize_text(name), "` ",
                             make_model_error(problem).message});
  }

  static std::string_view get_bytes_since(const char* start, const GgufReader& reader) {
    return {start, static_cast<std::size_t>(reader.get_position() - start)};
  }

  [[gnu::cold]] Status parse_value(GgufReader& reader) {
    constexpr std::array<std::size_t, 13> kElementBytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    const char* const entry = reader.get_position();
    const std::string_view key = reader.read_string();
    GgufValue value;
    value.type = reader.read<GgufType>();
    if (value.type == GgufType::array) {
      value.type = reader.read<GgufType>();
      value.count = reader.read<std::uint64_t>();
    }
    const auto type = static_cast<std::size_t>(value.type);
    const char* const data = reader.get_position();
    if (value.type == GgufType::string) {
      for (std::uint64_t i = 0; i < value.count && !reader.has_overrun(); ++i) reader.read_string();
    } else if (type < kElementBytes.size() && kElementBytes[type] > 0) {
      reader.read_bytes(value.count, kElementBytes[type]);
    } else {
      return make_entry_error("key", key, {"has the unknown type ", type});
    }
    value.data = get_bytes_since(data, reader);
    value.entry = get_bytes_since(entry, reader);
    if (!values.emplace(key, value).second) return make_entry_error("key", key, {"is duplicated"});
    return {};
  }

  [[gnu::cold]] Status parse_tensor(GgufReader& reader) {
    constexpr std::uint64_t kMaxCount = 1U << 30U;
    const std::string_view name = reader.read_string();
    GgufTensor tensor;
    const auto rank = reader.read<std::uint32_t>();
    if (rank > tensor.dimensions.size())
      return make_entry_error("tensor", name, {"has rank ", rank, "; expected 0 to 4"});
    for (std::uint32_t i = 0; i < rank; ++i) {
      const auto dimension = reader.read<std::uint64_t>();
      const std::uint64_t max_dimension = kMaxCount / tensor.count;
      if (dimension == 0 || dimension > max_dimension)
        return make_entry_error("tensor", name,
                                {"has ", dimension, " as dimension ", i, "; expected 1 to ", max_dimension});
      tensor.dimensions[i] = dimension;
      tensor.count *= dimension;
    }
    const auto type = reader.read<std::uint32_t>();
    if (type > 1)
      return make_model_error(
          {"tensor `", sanitize_text(name), "` has type ", type, "; expected 0 (F32) or 1 (F16)"});
    tensor.is_f16 = type == 1;
    tensor.offset = reader.read<std::uint64_t>();
    if (!tensors.emplace(name, tensor).second) return make_entry_error("tensor", name, {"is duplicated"});
    return {};
  }

  [[gnu::cold]] Status locate_data(std::string_view file, std::size_t header_size) {
    if (const auto found = values.find("general.alignment"); found != values.end()) {
      alignment = GgufReader(found->second.data).read<std::uint32_t>();
      if (alignment == 0 || alignment % 8 != 0)
        return make_model_error({"general.alignment is ", alignment, "; expected a positive multiple of 8"});
    }
    const auto start = round_up<std::uint64_t>(header_size, alignment);
    if (start > file.size()) return make_truncation_error();
    tensor_data = file.substr(static_cast<std::size_t>(start));
    std::vector<std::pair<std::uint64_t, std::uint64_t>> spans;
    spans.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) {
      if (tensor.offset > tensor_data.size() || tensor.get_byte_count() > tensor_data.size() - tensor.offset)
        return make_truncation_error();
      if (tensor.offset % alignment != 0)
        return make_entry_error("tensor", name,
                                {"has offset ", tensor.offset, "; expected a multiple of ", alignment});
      spans.emplace_back(tensor.offset, tensor.offset + tensor.get_byte_count());
    }
    // Overlapping tensors would let a small file demand any amount of memory.
    std::sort(spans.begin(), spans.end());
    for (std::size_t i = 1; i < spans.size(); ++i) {
      if (spans[i].first < spans[i - 1].second)
        return make_model_error({"the model file is damaged: its tensors overlap"});
    }
    return {};
  }
};

}  // namespace snellen::detail
