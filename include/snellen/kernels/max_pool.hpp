// Max pooling. u8 needs no dequantization, because quantization is monotonic.
#pragma once

#include "snellen/core/precision.hpp"
#include "snellen/kernels/kernel_table.hpp"
#include "snellen/simd/vectors.hpp"

namespace snellen::detail {

/// V only tags the symbol with its instruction set. A window that crosses an edge repeats the edge, which
/// cannot change a maximum.
template <class V, class Batch, int WindowSize, int Stride, int Padding>
void max_pool_with(const Tensor& source, const Tensor& output) {
  using Value = typename Batch::value_type;
  constexpr int kOverlap = WindowSize - Stride;  // Columns that consecutive windows share.
  const auto clamp = [](int offset, int size) {
    return offset < 0 ? 0 : (offset < size ? offset : size - 1);
  };
  const int first_x = output.rect.x * Stride - Padding - source.rect.x;
  const int source_width = source.rect.width;
  const int width = output.rect.width;
  for (int plane = 0; plane < output.plane_count; ++plane) {
    for (int y = output.rect.y; y < output.rect.y + output.rect.height; ++y) {
      for (int lane = 0; lane < kBlockChannels; lane += static_cast<int>(Batch::size)) {
        const Value* rows[WindowSize];
        SNELLEN_UNROLL
        for (int i = 0; i < WindowSize; ++i) {
          const int row = clamp(y * Stride - Padding + i - source.rect.y, source.rect.height);
          rows[i] =
              reinterpret_cast<const Value*>(source.at(plane, source.rect.x, source.rect.y + row)) + lane;
        }
        const auto reduce_column = [&](std::ptrdiff_t x) __attribute__((always_inline)) {
          const std::ptrdiff_t offset = x * kBlockChannels;
          Batch maximum = Batch::load_aligned(rows[0] + offset);
          SNELLEN_UNROLL
          for (int i = 1; i < WindowSize; ++i)
            maximum = xsimd::max(maximum, Batch::load_aligned(rows[i] + offset));
          return maximum;
        };
        Batch window[WindowSize];
        SNELLEN_UNROLL
        for (int i = 0; i < kOverlap; ++i)
          window[i + Stride] = reduce_column(clamp(first_x + i, source_width));
        Value* destination = reinterpret_cast<Value*>(output.at(plane, output.rect.x, y)) + lane;
        const auto advance_window = [&](const auto& get_column) __attribute__((always_inline)) {
          SNELLEN_UNROLL
          for (int i = 0; i < WindowSize; ++i)
            window[i] = i < kOverlap ? window[i + Stride] : reduce_column(get_column(i));
          Batch maximum = window[0];
          SNELLEN_UNROLL
          for (int i = 1; i < WindowSize; ++i) maximum = xsimd::max(maximum, window[i]);
          maximum.store_aligned(destination);
          destination += kBlockChannels;
        };
        const int end_x = first_x + width * Stride;
        std::ptrdiff_t x = first_x;
        for (; x < end_x && x + WindowSize <= source_width; x += Stride)
          advance_window([&](int i) { return x + i; });
        for (; x < end_x; x += Stride)
          advance_window([&](int i) { return clamp(static_cast<int>(x) + i, source_width); });
      }
    }
  }
}

template <class V, class Batch>
void max_pool_batches(PoolKind kind, const Tensor& source, const Tensor& output) {
  if (kind == PoolKind::window3_stride2) {
    max_pool_with<V, Batch, 3, 2, 0>(source, output);
  } else {
    max_pool_with<V, Batch, 5, 1, 2>(source, output);
  }
}

template <class V>
void max_pool(PoolKind kind, const Tensor& source, const Tensor& output) {
  if (source.storage == StorageType::f32) {
    max_pool_batches<V, typename V::FloatVector>(kind, source, output);
  } else if constexpr (is_built(Precision::fast)) {
    max_pool_batches<V, typename V::ByteVector>(kind, source, output);
  }
}

}  // namespace snellen::detail
