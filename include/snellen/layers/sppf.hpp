// Spatial pyramid pooling, in its fast form: three 5x5 pools in a chain.
#pragma once

#include <string>

#include "snellen/layers/layer_builder.hpp"
#include "snellen/runtime/execution_context.hpp"

namespace snellen::detail {

class Sppf {
 public:
  Sppf(LayerBuilder& builder, const std::string& name, const ChannelLayout& input, Activation activation)
      : reduce_(builder.build_conv(name + ".reduce", input, 1, 1, activation)),
        merge_(builder.build_conv(name + ".merge",
                                  reduce_.output + reduce_.output + reduce_.output + reduce_.output, 1, 1,
                                  activation)) {}

  const ChannelLayout& get_output_layout() const { return merge_.output; }

  /// In place.
  void run(ExecutionContext& context, const Tensor& x) const {
    const int hidden_planes = reduce_.output.get_plane_count();
    const ArenaTensor pyramid = context.allocate_shared(x.rect.size(), 4 * hidden_planes, x.storage);
    context.run_stage(make_stage_tiling(x),
                      [&](Rect tile) { context.run_conv(reduce_, x, pyramid.crop(tile)); });
    context.run_stage(hidden_planes, [&](int plane) {
      for (int source_plane = plane; source_plane < 3 * hidden_planes; source_plane += hidden_planes) {
        context.run_max_pool(PoolKind::window5_stride1, pyramid.slice_planes(source_plane, 1),
                             pyramid.slice_planes(source_plane + hidden_planes, 1));
      }
    });
    context.run_stage(make_stage_tiling(x),
                      [&](Rect tile) { context.run_conv(merge_, pyramid, x.crop(tile)); });
  }

 private:
  Conv reduce_;
  Conv merge_;
};

}  // namespace snellen::detail
