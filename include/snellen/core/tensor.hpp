// The memory layout of activations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "snellen/core/compiler.hpp"
#include "snellen/core/geometry.hpp"

namespace snellen::detail {

/// Channels are stored in blocks of 16 on every CPU. The last block is padded, so no kernel has a channel
/// tail.
inline constexpr int kBlockChannels = 16;

/// One block of channels at one pixel, in fp32.
struct alignas(64) ChannelBlock {
  float lanes[kBlockChannels];
};

enum class StorageType { f32, u8 };

SNELLEN_INLINE constexpr std::ptrdiff_t get_block_bytes(StorageType storage) {
  return storage == StorageType::f32 ? sizeof(ChannelBlock) : kBlockChannels;
}

/// Planes are an odd number of cache lines apart, or the same pixel of each would map to one cache set.
constexpr std::ptrdiff_t round_to_odd_cache_lines(std::ptrdiff_t bytes) {
  return round_up<std::ptrdiff_t>(bytes, 64) | 64;
}

/// A view of channel blocks as [plane][row][column] (nChw16c), so concatenation is a slice of planes.
/// Coordinates are those of the whole feature map, of which the view covers `rect`.
struct Tensor {
  std::uint8_t* data = nullptr;  ///< The block at the top left of `rect`, in plane 0.
  Rect rect;
  int plane_count = 0;
  StorageType storage = StorageType::f32;
  std::ptrdiff_t row_stride = 0;    ///< In bytes.
  std::ptrdiff_t plane_stride = 0;  ///< In bytes.

  static std::ptrdiff_t get_dense_plane_stride(Size size, StorageType storage) {
    return round_to_odd_cache_lines(size.area() * get_block_bytes(storage));
  }

  static Tensor make_dense(void* data, Rect rect, int plane_count, StorageType storage) {
    return {static_cast<std::uint8_t*>(data),
            rect,
            plane_count,
            storage,
            rect.width * get_block_bytes(storage),
            get_dense_plane_stride(rect.size(), storage)};
  }

  SNELLEN_INLINE std::uint8_t* at(int plane, int x, int y) const {
    return data +
           (plane * plane_stride + (y - rect.y) * row_stride + (x - rect.x) * get_block_bytes(storage));
  }

  Tensor crop(Rect region) const {
    return {at(0, region.x, region.y), region, plane_count, storage, row_stride, plane_stride};
  }

  /// As a single row if the rows are contiguous, for pointwise operations. Otherwise unchanged.
  Tensor flatten_rows() const {
    if (row_stride != rect.width * get_block_bytes(storage)) return *this;
    return {data,        {0, 0, rect.width * rect.height, 1}, plane_count, storage, row_stride * rect.height,
            plane_stride};
  }

  /// The same memory as a dense tensor that covers `region`, whose area must be no larger.
  Tensor reshape_to(Rect region) const { return make_dense(data, region, plane_count, storage); }

  Tensor slice_planes(int first_plane, int count) const {
    return {data + first_plane * plane_stride, rect, count, storage, row_stride, plane_stride};
  }

  Tensor skip_planes(int count) const { return slice_planes(count, plane_count - count); }
};

}  // namespace snellen::detail
