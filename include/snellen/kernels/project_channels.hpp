// A linear 1x1 with very few outputs, vectorised along its inputs.
#pragma once

#include "snellen/kernels/kernel_table.hpp"
#include "snellen/kernels/load.hpp"

namespace snellen::detail {

template <class V>
void project_channels(const ProjectionParams& aliased_params) {
  using FloatVector = typename V::FloatVector;
  constexpr int kOutputCount = ProjectionParams::kMaxOutputs;
  const ProjectionParams params = aliased_params;  // A copy, which the stores cannot alias.
  const Tensor& source = params.source;
  for (int y = 0; y < source.rect.height; ++y) {
    const std::uint8_t* pixel = source.data + y * source.row_stride;
    auto* const output = reinterpret_cast<ChannelBlock*>(params.output.data + y * params.output.row_stride);
    for (int x = 0; x < source.rect.width; ++x, pixel += sizeof(ChannelBlock)) {
      FloatVector sums[kOutputCount];
      SNELLEN_UNROLL
      for (FloatVector& sum : sums) sum = FloatVector(0.0F);
      for (int plane = 0; plane < source.plane_count; ++plane) {
        const auto& block = *reinterpret_cast<const ChannelBlock*>(pixel + plane * source.plane_stride);
        SNELLEN_UNROLL
        for (int lane = 0; lane < kBlockChannels; lane += V::kLanes) {
          SNELLEN_UNROLL
          for (int i = 0; i < kOutputCount; ++i)
            sums[i] = V::fma(load_vector<V>(block, lane),
                             load_vector<V>(params.weights[plane * kOutputCount + i], lane), sums[i]);
        }
      }
      SNELLEN_UNROLL
      for (int lane = 0; lane < kBlockChannels; lane += V::kLanes)
        FloatVector(0.0F).store_aligned(output[x].lanes + lane);
      SNELLEN_UNROLL
      for (int i = 0; i < kOutputCount; ++i)
        output[x].lanes[i] = V::reduce_sum(sums[i]) + params.bias->lanes[i];
    }
  }
}

}  // namespace snellen::detail
