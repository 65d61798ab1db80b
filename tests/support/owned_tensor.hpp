// A tensor in a guarded buffer of exactly its size.
#pragma once

#include <algorithm>
#include <cmath>

#include "snellen/conv/channel_layout.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random.hpp"
#include "support/reference_layers.hpp"

namespace snellen::test {

/// Padding is in channel blocks, and is filled with GuardedBuffer::kPoison.
struct TensorPadding {
  int row_padding = 0;
  int plane_padding = 0;
  GuardSide guard_side = GuardSide::after;

  /// Half have contiguous rows, for which the kernels have separate paths.
  static TensorPadding make_random(Random& random) {
    return {std::max(0, random.uniform_int(-2, 3)), random.uniform_int(0, 2),
            static_cast<GuardSide>(random.uniform_int(0, 1))};
  }
};

class OwnedTensor {
 public:
  OwnedTensor(detail::ChannelLayout channels, Size size, TensorPadding padding_layout = {})
      : channels_(std::move(channels)) {
    const std::ptrdiff_t block = detail::get_block_bytes(channels_.storage);
    const std::ptrdiff_t row = (size.width + padding_layout.row_padding) * block;
    const std::ptrdiff_t plane = row * size.height + padding_layout.plane_padding * block;
    memory_ = GuardedBuffer(plane * channels_.get_plane_count() -
                                (padding_layout.row_padding + padding_layout.plane_padding) * block,
                            padding_layout.guard_side);
    tensor_ = {memory_.data(), detail::to_rect(size), channels_.get_plane_count(), channels_.storage, row,
               plane};
    for_each_row([](std::uint8_t* begin, std::uint8_t* end) { std::fill(begin, end, 0); });
  }

  OwnedTensor(detail::ChannelLayout channels, const reference::FeatureMap& map,
              TensorPadding padding_layout = {})
      : OwnedTensor(std::move(channels), map.size, padding_layout) {
    for (int c = 0; c < map.channels; ++c) {
      const Lane lane = find_lane(c);
      for (int y = 0; y < map.size.height; ++y) {
        for (int x = 0; x < map.size.width; ++x) {
          std::uint8_t* const block = tensor_.at(lane.plane, x, y);
          if (is_quantized()) {
            block[lane.index] = static_cast<std::uint8_t>(
                std::clamp(std::round(map.at(c, x, y) / lane.scale + lane.zero_point), 0.0F, 255.0F));
          } else {
            reinterpret_cast<float*>(block)[lane.index] = map.at(c, x, y);
          }
        }
      }
    }
  }

  const detail::Tensor& get_tensor() const { return tensor_; }

  /// Copies `source.rect`, from as many planes as this tensor has.
  void copy_from(const detail::Tensor& source) const {
    const Rect rect = source.rect;
    for (int plane = 0; plane < tensor_.plane_count; ++plane) {
      for (int y = rect.y; y < rect.bottom(); ++y)
        std::copy(source.at(plane, rect.x, y), source.at(plane, rect.right(), y),
                  tensor_.at(plane, rect.x, y));
    }
  }

  bool is_padding_intact() const {
    bool intact = true;
    std::uint8_t* padding = memory_.data();
    for_each_row([&](std::uint8_t* begin, std::uint8_t* end) {
      intact = intact && std::count(padding, begin, GuardedBuffer::kPoison) == begin - padding;
      padding = end;
    });
    return intact;
  }

  reference::FeatureMap dequantize() const {
    return {channels_.channel_count, tensor_.rect.size(), [&](int c, int x, int y) {
              const Lane lane = find_lane(c);
              const std::uint8_t* const block = tensor_.at(lane.plane, x, y);
              return is_quantized() ? (static_cast<float>(block[lane.index]) - lane.zero_point) * lane.scale
                                    : reinterpret_cast<const float*>(block)[lane.index];
            }};
  }

 private:
  struct Lane {
    int plane;
    int index;
    float scale;
    float zero_point;
  };

  template <class Visitor>
  void for_each_row(const Visitor& visit) const {
    for (int plane = 0; plane < tensor_.plane_count; ++plane) {
      for (int y = 0; y < tensor_.rect.height; ++y)
        visit(tensor_.at(plane, 0, y), tensor_.at(plane, tensor_.rect.width, y));
    }
  }

  bool is_quantized() const { return channels_.storage == detail::StorageType::u8; }

  Lane find_lane(int channel) const {
    const auto offset =
        static_cast<int>(std::find(channels_.lane_channels.begin(), channels_.lane_channels.end(), channel) -
                         channels_.lane_channels.begin());
    const int plane = offset / detail::kBlockChannels;
    const int index = offset % detail::kBlockChannels;
    return {plane, index, channels_.scale[plane].lanes[index], channels_.zero_point[plane].lanes[index]};
  }

  detail::ChannelLayout channels_;
  GuardedBuffer memory_;
  detail::Tensor tensor_;
};

}  // namespace snellen::test
