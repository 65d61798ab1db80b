// The CSP block, which YOLOv5 calls C3.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "snellen/layers/layer_builder.hpp"
#include "snellen/runtime/execution_context.hpp"

namespace snellen::detail {

/// The block's two entry convolutions read the same input, so they are fused into one: [main, bypass].
struct CspEntry {
  ConvWeights weights;
  ChannelLayout main;
  ChannelLayout bypass;

  static CspEntry read(LayerBuilder& builder, const std::string& name, int input_count) {
    ConvWeights weights = builder.get_file().read_conv(name + ".main", input_count, 1);
    ChannelLayout main = builder.make_layout(name + ".main", weights.output_count);
    const ConvWeights bypass = builder.get_file().read_conv(name + ".bypass", input_count, 1);
    weights.append(bypass);
    return {std::move(weights), std::move(main), builder.make_layout(name + ".bypass", bypass.output_count)};
  }

  ChannelLayout get_output_layout() const { return main + bypass; }
};

/// The layers after the entry. They run in place, in one tensor that holds [main, bypass] and then the
/// output. If pruning left the 3x3s with other plane counts than main, they write after bypass instead.
class Csp {
 public:
  Csp(LayerBuilder& builder, const std::string& name, const CspEntry& entry, bool residual,
      Activation activation) {
    ChannelLayout main = entry.main;
    std::string prefix = name + ".0";
    const int entry_planes = entry.get_output_layout().get_plane_count();
    int max_spatial_planes = 0;
    do {
      Bottleneck bottleneck;
      bottleneck.reduce = builder.build_conv(prefix + ".reduce", main, 1, 1, activation);
      reduced_planes_ = std::max(reduced_planes_, bottleneck.reduce.output.get_plane_count());
      bottleneck.spatial =
          builder.build_conv(prefix + ".spatial", bottleneck.reduce.output, 3, 1,
                             PostOps(activation).with_residual(residual), residual ? main.channel_count : 0);
      bottleneck.spatial.residual = std::exchange(main, bottleneck.spatial.output);
      max_spatial_planes = std::max(max_spatial_planes, main.get_plane_count());
      if (main.get_plane_count() != entry.main.get_plane_count()) spatial_first_plane_ = entry_planes;
      bottlenecks_.push_back(std::move(bottleneck));
      prefix = name + "." + std::to_string(bottlenecks_.size());
    } while (builder.get_file().has_conv(prefix + ".reduce"));

    ChannelLayout merge_input = main + entry.bypass;
    if (spatial_first_plane_ > 0) {
      merge_first_plane_ = entry.main.get_plane_count();
      merge_input = entry.bypass + main;
      for (int& channel : merge_input.lane_channels) {
        if (channel >= 0) channel = (channel + main.channel_count) % merge_input.channel_count;
      }
    }
    merge_ = builder.build_conv(name + ".merge", merge_input, 1, 1, activation);
    plane_count_ =
        std::max({entry_planes, spatial_first_plane_ + max_spatial_planes, merge_.output.get_plane_count()});
  }

  const ChannelLayout& get_output_layout() const { return merge_.output; }

  /// How many planes the tensor needs.
  int get_plane_count() const { return plane_count_; }

  /// prologue(tile) must write the entry's output into the tile, and epilogue(tile) may read the block's.
  /// Only a 3x3 reads outside its tile, so there is one stage for each, and the layers between run from the
  /// cache.
  ///
  /// A large map is processed in bands that stay in the cache, each 3x3 lagging the previous one by a few
  /// rows. The 3x3s' inputs then exist only for one band.
  template <class Prologue, class Epilogue>
  void run(ExecutionContext& context, const Tensor& x, const Prologue& prologue,
           const Epilogue& epilogue) const {
    const int depth = static_cast<int>(bottlenecks_.size());

    const BandLayout bands(x);
    const int buffer_count = bands.lag > 0 ? depth : std::min(depth, 2);
    const ArenaTensor memory = context.allocate_shared({x.rect.width, bands.rows + bands.halo_rows},
                                                       reduced_planes_ * buffer_count, x.storage);

    for (int top = 0; top < x.rect.height + depth * bands.lag; top += bands.rows) {
      const auto get_reduced = [&](int i) {
        Tensor rows = memory.slice_planes(i % buffer_count * reduced_planes_, reduced_planes_);
        rows.rect.y = top - i * bands.lag - bands.halo_rows;
        return rows.crop(intersect(rows.rect, x.rect));
      };
      if (top > 0)
        context.run_stage(memory.plane_count, [&](int plane) {
          std::memcpy(memory.at(plane, 0, 0), memory.at(plane, 0, bands.rows),
                      bands.halo_rows * memory.row_stride);
        });
      for (int i = 0; i <= depth; ++i) {
        const Rect band = intersect({0, top - i * bands.lag, x.rect.width, bands.rows}, x.rect);
        if (band.height == 0) continue;
        context.run_stage(make_stage_tiling(x.crop(band)), [&](Rect rect) {
          const Tensor tile = x.crop(rect);
          const Tensor main = tile.skip_planes(i == 0 ? 0 : spatial_first_plane_);
          if (i == 0) {
            prologue(tile);
          } else {
            context.run_conv(bottlenecks_[i - 1].spatial, get_reduced(i - 1), main);
          }
          if (i < depth) {
            context.run_conv(bottlenecks_[i].reduce, main, get_reduced(i).crop(rect));
          } else {
            context.run_conv(merge_, tile.skip_planes(merge_first_plane_), tile);
            epilogue(tile);
          }
        });
      }
    }
  }

 private:
  struct Bottleneck {
    Conv reduce;
    Conv spatial;
  };

  struct BandLayout {
    int rows;
    int lag = 0;        ///< In rows: one Winograd tile.
    int halo_rows = 0;  ///< Rows of the previous band that a 3x3 still reads.

    explicit BandLayout(const Tensor& x) : rows(x.rect.height) {
      constexpr std::ptrdiff_t kMaxBandBytes = 2 << 20;
      const std::ptrdiff_t max_rows =
          kMaxBandBytes / (get_block_bytes(x.storage) * x.plane_count * x.rect.width);
      if (2 * std::max<std::ptrdiff_t>(max_rows, 16) >= rows) return;
      rows = std::max(16, static_cast<int>(max_rows) / 16 * 16);
      lag = winograd::kTileSize;
      halo_rows = lag + 1;
    }
  };

  std::vector<Bottleneck> bottlenecks_;
  Conv merge_;
  int plane_count_ = 0;
  int reduced_planes_ = 0;  ///< Of the widest input to a 3x3.
  int spatial_first_plane_ = 0;
  int merge_first_plane_ = 0;
};

}  // namespace snellen::detail
