// The mapping from a tensor's lanes to channels, and their quantization parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "snellen/kernels/post_ops.hpp"

namespace snellen::detail {

/// Each convolution's outputs start a new plane, so a concatenation may have unused lanes in the middle. They
/// hold zero, and the next layer's weights for them are zero.
struct ChannelLayout {
  /// The channels that one convolution produces.
  struct Segment {
    std::string name;  ///< Of that convolution, which is its calibration key. Empty if it is not calibrated.
    int first_plane;
    int channel_count;
  };

  StorageType storage = StorageType::f32;
  int channel_count = 0;
  std::vector<int> lane_channels;  ///< [plane][lane]: the channel's index, or -1.
  std::vector<ChannelBlock> scale;
  std::vector<ChannelBlock> zero_point;
  std::vector<ChannelBlock> mean;  ///< Of q - zero_point; 0 if unknown.
  std::vector<Segment> segments;

  ChannelLayout() = default;

  /// Every channel has the same scale and zero point. Only the first `lanes_per_plane` lanes of a plane are
  /// used.
  ChannelLayout(const std::string& name, int count, StorageType storage_type, float uniform_scale = 1,
                float uniform_zero_point = 0, int lanes_per_plane = kBlockChannels)
      : storage(storage_type), channel_count(count), segments{{name, 0, count}} {
    const auto plane_count = static_cast<std::size_t>(ceil_div(count, lanes_per_plane));
    lane_channels.assign(plane_count * kBlockChannels, -1);
    for (int channel = 0; channel < count; ++channel)
      lane_channels[channel / lanes_per_plane * kBlockChannels + channel % lanes_per_plane] = channel;
    ChannelBlock block{};
    std::fill_n(block.lanes, kBlockChannels, uniform_scale);
    scale.assign(plane_count, block);
    std::fill_n(block.lanes, kBlockChannels, uniform_zero_point);
    zero_point.assign(plane_count, block);
    mean.resize(plane_count);
  }

  int get_plane_count() const { return static_cast<int>(scale.size()); }
  QuantParams get_quant_params(int plane) const { return {scale.data() + plane, zero_point.data() + plane}; }

  /// One more than the highest lane that holds a channel in any plane.
  int get_used_lane_count() const {
    int count = 0;
    for (std::size_t lane = 0; lane < lane_channels.size(); ++lane) {
      if (lane_channels[lane] >= 0) count = std::max(count, static_cast<int>(lane % kBlockChannels) + 1);
    }
    return count;
  }

  /// Concatenation.
  [[gnu::noinline]] friend ChannelLayout operator+(ChannelLayout a, const ChannelLayout& b) {
    for (const Segment& segment : b.segments)
      a.segments.push_back({segment.name, a.get_plane_count() + segment.first_plane, segment.channel_count});
    for (const int channel : b.lane_channels)
      a.lane_channels.push_back(channel < 0 ? -1 : a.channel_count + channel);
    a.scale.insert(a.scale.end(), b.scale.begin(), b.scale.end());
    a.zero_point.insert(a.zero_point.end(), b.zero_point.begin(), b.zero_point.end());
    a.mean.insert(a.mean.end(), b.mean.begin(), b.mean.end());
    a.channel_count += b.channel_count;
    return a;
  }
};

}  // namespace snellen::detail
