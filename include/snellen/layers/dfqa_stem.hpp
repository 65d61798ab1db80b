// DFQA's conv1 and first pool.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "snellen/image/resample.hpp"
#include "snellen/layers/layer_builder.hpp"
#include "snellen/runtime/execution_context.hpp"

namespace snellen::detail {

/// SqueezeNet's pools are 3x3 with stride 2, and round their size up.
constexpr Size get_pooled_size(Size size) {
  return {size.width / 2, size.height / 2};
}

/// One row of a window is contiguous in the image. Copying each to a channel block (two, in version 1.0)
/// makes conv1 a 1x1 on raw u8 samples: channel order, mean and scale are folded into its weights.
class DfqaStem {
 public:
  [[gnu::cold]] DfqaStem(LayerBuilder& builder, int kernel_size)
      : kernel_size_(kernel_size),
        blocks_per_row_(ceil_div(3 * kernel_size, kBlockChannels)),
        lanes_per_block_(ceil_div(3 * kernel_size, blocks_per_row_)) {
    constexpr float kZeroPoint = 128;
    ModelFile& file = builder.get_file();
    const bool bgr = file.read_choice("dfqa.channel_order", "bgr", "rgb");
    const std::vector<float> mean = file.read_list<float>("dfqa.mean", 3, 3);
    const std::vector<float> scale = file.read_list<float>("dfqa.scale", 3, 3);
    const ConvWeights original = file.read_conv("conv1", 3, kernel_size);

    const int row_length = blocks_per_row_ * lanes_per_block_;
    ConvWeights flattened(original.output_count, kernel_size * row_length, 1);
    flattened.bias = original.bias;
    for (int output = 0; output < flattened.output_count; ++output) {
      for (int channel = 0; channel < 3; ++channel) {
        for (int tap = 0; tap < original.get_tap_count(); ++tap) {
          const float weight = original.at(output, channel, tap) * scale[channel];
          flattened.at(output,
                       tap / kernel_size * row_length + tap % kernel_size * 3 + (bgr ? 2 - channel : channel),
                       0) = weight;
          flattened.bias[output] += weight * (kZeroPoint - mean[channel]);
        }
      }
    }
    ChannelLayout input("", flattened.input_count, StorageType::u8, 1, kZeroPoint, lanes_per_block_);
    // The rounding of int8 weights is corrected for black, as a dark face has the least contrast to lose.
    for (ChannelBlock& block : input.mean) std::fill_n(block.lanes, kBlockChannels, -kZeroPoint);
    conv_ = builder.build_conv("conv1", flattened, input,
                               LayerBuilder::make_stem_layout("conv1", flattened.output_count), 1, kRelu,
                               builder.get_stem_precision());
  }

  const ChannelLayout& get_output_layout() const { return conv_.output; }

  /// The size of conv1's output, before the pool.
  Size get_conv_size(Size input_size) const {
    return {(input_size.width - kernel_size_) / 2 + 1, (input_size.height - kernel_size_) / 2 + 1};
  }

  /// Stripe by stripe, so that conv1's large output never leaves the cache.
  ArenaTensor run(ExecutionContext& context, const RgbRows& face) const {
    const Size size = get_conv_size(face.size);
    ArenaTensor result = context.allocate_shared(get_pooled_size(size), get_output_layout().get_plane_count(),
                                                 get_output_layout().storage);
    const Tiling stripes(result.rect, 32, 256, 1);
    const auto get_pool_window = [](Rect stripe) {
      return Rect{2 * stripe.x, 2 * stripe.y, 2 * stripe.width + 1, 2 * stripe.height + 1};
    };
    const Size max_size = get_pool_window(to_rect(stripes.get_max_tile_size())).size();
    const ArenaTensor window_rows =
        context.allocate_local(max_size, conv_.input.get_plane_count(), StorageType::u8);
    const ArenaTensor convolved = context.allocate_local(max_size, result.plane_count, result.storage);
    context.run_stage(stripes, [&](Rect stripe) {
      const Rect rect = intersect(get_pool_window(stripe), to_rect(size));
      context.run_step("read pixels", [&] { gather_window_rows(face, window_rows.reshape_to(rect)); });
      context.run_conv(conv_, window_rows.reshape_to(rect), convolved.reshape_to(rect));
      context.run_max_pool(PoolKind::window3_stride2, convolved.reshape_to(rect), result.crop(stripe));
    });
    return result;
  }

 private:
  /// A whole block is copied, whose last lanes have zero weights. The last windows of an image row copy only
  /// the bytes that remain in it.
  void gather_window_rows(const RgbRows& face, const Tensor& window_rows) const {
    const int row_bytes = 3 * face.size.width;
    for (int plane = 0; plane < window_rows.plane_count; ++plane) {
      for (int y = window_rows.rect.y; y < window_rows.rect.bottom(); ++y) {
        const std::uint8_t* const row = face.data + (2 * y + plane / blocks_per_row_) * face.stride;
        std::uint8_t* destination = window_rows.at(plane, window_rows.rect.x, y);
        const std::uint8_t* const end = window_rows.at(plane, window_rows.rect.right(), y);
        int offset = 6 * window_rows.rect.x + plane % blocks_per_row_ * lanes_per_block_;
        for (; destination != end && offset + kBlockChannels <= row_bytes;
             destination += kBlockChannels, offset += 6)
          std::memcpy(destination, row + offset, kBlockChannels);
        for (; destination != end; destination += kBlockChannels, offset += 6) {
          std::memset(destination, 0, kBlockChannels);
          std::memcpy(destination, row + offset, static_cast<std::size_t>(row_bytes - offset));
        }
      }
    }
  }

  int kernel_size_;
  int blocks_per_row_;  ///< Channel blocks for one row of a window.
  int lanes_per_block_;
  Conv conv_;
};

}  // namespace snellen::detail
