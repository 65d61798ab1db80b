// SqueezeNet's fire module.
#pragma once

#include <string>

#include "snellen/layers/layer_builder.hpp"
#include "snellen/runtime/execution_context.hpp"

namespace snellen::detail {

class Fire {
 public:
  [[gnu::cold]] Fire(LayerBuilder& builder, const std::string& name, const ChannelLayout& input,
                     Size map_size)
      : squeeze_(builder.build_conv(name + ".squeeze", input, 1, 1, kRelu)),
        expand1x1_(builder.build_conv(name + ".expand1x1", squeeze_.output, 1, 1, kRelu)),
        expand3x3_(builder.build_conv3x3(name + ".expand3x3", squeeze_.output, map_size, kRelu)) {}

  ChannelLayout get_output_layout() const { return expand1x1_.output + expand3x3_.output; }

  /// Frees its input early, so that the output can reuse that memory while it is cached.
  ArenaTensor run(ExecutionContext& context, ArenaTensor input) const {
    const Size size = input.rect.size();
    const Tiling tiles(input.rect, 96, 512, winograd::kTileSize);
    const ArenaTensor squeezed =
        context.allocate_shared(size, squeeze_.output.get_plane_count(), squeeze_.output.storage);
    context.run_stage(tiles, [&](Rect tile) { context.run_conv(squeeze_, input, squeezed.crop(tile)); });
    input.allocation.reset();

    const int expand1x1_planes = expand1x1_.output.get_plane_count();
    const int expand3x3_planes = expand3x3_.output.get_plane_count();
    ArenaTensor output =
        context.allocate_shared(size, expand1x1_planes + expand3x3_planes, squeeze_.output.storage);
    context.run_stage(tiles, [&](Rect tile) {
      context.run_conv(expand1x1_, squeezed, output.crop(tile));
      context.run_conv(expand3x3_, squeezed,
                       output.crop(tile).slice_planes(expand1x1_planes, expand3x3_planes));
    });
    return output;
  }

 private:
  Conv squeeze_;
  Conv expand1x1_;
  Conv expand3x3_;
};

}  // namespace snellen::detail
