// Derives u8 quantization parameters from calibrated ranges.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "snellen/conv/channel_layout.hpp"
#include "snellen/model/conv_weights.hpp"

namespace snellen::detail {

/// A u8 layout that covers each channel's range. A channel spans the geometric mean of its own range and the
/// widest. That leaves headroom where calibration saw little, and splits the differences between channels
/// between the activations and the next layer's weights, into which the scales are folded.
inline ChannelLayout make_quantized_layout(const std::string& name, const std::vector<ChannelRange>& ranges) {
  ChannelLayout layout(name, static_cast<int>(ranges.size()), StorageType::u8);
  const auto get_minimum = [](const ChannelRange& range) { return std::min(range.min, 0.0F); };
  const auto get_span = [&](const ChannelRange& range) {
    return std::max(range.max, 0.0F) - get_minimum(range);
  };
  float max_span = 1e-6F;
  for (const ChannelRange& range : ranges) max_span = std::max(max_span, get_span(range));
  for (int channel = 0; channel < layout.channel_count; ++channel) {
    const ChannelRange& range = ranges[channel];
    const float scale = std::sqrt(std::max(get_span(range), max_span / 64) * max_span) / 254;
    const int plane = channel / kBlockChannels;
    const int lane = channel % kBlockChannels;
    layout.scale[plane].lanes[lane] = scale;
    layout.zero_point[plane].lanes[lane] = std::ceil(-get_minimum(range) / scale);
    layout.mean[plane].lanes[lane] = range.mean / scale;
  }
  return layout;
}

}  // namespace snellen::detail
