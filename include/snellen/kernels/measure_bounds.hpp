// Bounds the values of a tensor, for dynamic quantization to int16.
#pragma once

#include "snellen/kernels/kernel_table.hpp"
#include "snellen/kernels/load.hpp"

namespace snellen::detail {

/// Raises each lane of `maxima` to the sum of squares over any group of planes, at any of PixelCount pixels.
template <class V, int PixelCount, int VectorsPerBlock>
SNELLEN_INLINE void update_max_squares(const std::uint8_t* pixels, const Tensor& tensor, int group_size,
                                       typename V::FloatVector (&maxima)[VectorsPerBlock]) {
  using FloatVector = typename V::FloatVector;
  constexpr int kVectorCount = PixelCount * VectorsPerBlock;
  const auto load = [&](int plane, int i) __attribute__((always_inline)) {
    return FloatVector::load_aligned(reinterpret_cast<const float*>(pixels + plane * tensor.plane_stride) +
                                     i * V::kLanes);
  };
  for (int first_plane = 0; first_plane < tensor.plane_count; first_plane += group_size) {
    FloatVector squares[kVectorCount];
    SNELLEN_UNROLL
    for (int i = 0; i < kVectorCount; ++i) squares[i] = load(first_plane, i) * load(first_plane, i);
    for (int plane = first_plane + 1; plane < first_plane + group_size; ++plane) {
      SNELLEN_UNROLL
      for (int i = 0; i < kVectorCount; ++i) squares[i] = V::fma(load(plane, i), load(plane, i), squares[i]);
    }
    SNELLEN_UNROLL
    for (int i = kVectorCount - 1; i >= 0; --i) {
      FloatVector& target = i < VectorsPerBlock ? maxima[i] : squares[i - VectorsPerBlock];
      target = xsimd::max(target, squares[i]);
    }
  }
}

/// Lanes are summed only at the end, which loosens the bounds slightly and saves a reduction for each pixel.
template <class V>
TensorBounds measure_bounds(const Tensor& tensor, int group_size) {
  using FloatVector = typename V::FloatVector;
  constexpr int kVectorsPerBlock = kBlockChannels / V::kLanes;
  constexpr int kPixelCount = 8 / kVectorsPerBlock;
  const int width = tensor.rect.width;
  FloatVector maxima[kVectorsPerBlock];
  SNELLEN_UNROLL
  for (FloatVector& maximum : maxima) maximum = FloatVector(kMinSumOfSquares);
  for (int y = 0; y < tensor.rect.height; ++y) {
    const std::uint8_t* const row = tensor.data + y * tensor.row_stride;
    // The last pixels may overlap the previous ones, which cannot change a maximum.
    for (int x = 0; x < width && width >= kPixelCount; x += kPixelCount) {
      const int first = x < width - kPixelCount ? x : width - kPixelCount;
      update_max_squares<V, kPixelCount>(row + first * sizeof(ChannelBlock), tensor, group_size, maxima);
    }
    for (int x = 0; x < width && width < kPixelCount; ++x)
      update_max_squares<V, 1>(row + x * sizeof(ChannelBlock), tensor, group_size, maxima);
  }
  FloatVector total = maxima[0];
  FloatVector peak = maxima[0];
  SNELLEN_UNROLL
  for (int v = 1; v < kVectorsPerBlock; ++v) {
    total += maxima[v];
    peak = xsimd::max(peak, maxima[v]);
  }
  return {__builtin_sqrtf(V::reduce_max(peak)), __builtin_sqrtf(V::reduce_sum(total))};
}

}  // namespace snellen::detail
