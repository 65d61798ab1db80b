// Bounds-checked read access to a file's bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace snellen::detail {

/// Out-of-range bytes read as zero. A parser calls contains() where the difference matters.
class ByteSpan {
 public:
  ByteSpan() = default;
  ByteSpan(const void* data, std::size_t size) : data_(static_cast<const std::uint8_t*>(data)), size_(size) {}

  const std::uint8_t* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool contains(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size_ && count <= size_ - offset;
  }
  std::uint8_t operator[](std::uint64_t offset) const { return offset < size_ ? data_[offset] : 0; }

  /// Clipped to this span.
  ByteSpan subspan(std::uint64_t offset, std::uint64_t count = UINT64_MAX) const {
    if (offset >= size_) return {};
    return {data_ + offset, static_cast<std::size_t>(std::min<std::uint64_t>(count, size_ - offset))};
  }

  bool matches(std::uint64_t offset, std::string_view text) const {
    const ByteSpan actual = subspan(offset, text.size());
    return std::string_view(reinterpret_cast<const char*>(actual.data_), actual.size_) == text;
  }

  std::uint32_t read_big_endian(std::uint64_t offset, int byte_count) const {
    std::uint32_t value = 0;
    for (int i = 0; i < byte_count; ++i) value = value << 8 | (*this)[offset + i];
    return value;
  }

  std::uint32_t read_little_endian(std::uint64_t offset, int byte_count) const {
    std::uint32_t value = 0;
    for (int i = byte_count - 1; i >= 0; --i) value = value << 8 | (*this)[offset + i];
    return value;
  }

 private:
  const std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace snellen::detail
