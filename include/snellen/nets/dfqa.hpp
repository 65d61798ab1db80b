// DFQA: a SqueezeNet trunk, and heads whose fused map averages to a face's quality.
#pragma once

#include <array>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "snellen/layers/dfqa_stem.hpp"
#include "snellen/layers/fire.hpp"
#include "snellen/layers/resize_input.hpp"
#include "snellen/types/quality_map.hpp"

namespace snellen::detail {

class Dfqa {
 public:
  static constexpr const char* kArchitecture = "dfqa";
  static constexpr Size kInputSize{128, 128};
  static constexpr float kOverflowScore = -1;  ///< In place of a score.

  [[gnu::cold]] explicit Dfqa(LayerBuilder& builder)
      : version_1_0_(builder.get_file().read_choice("dfqa.version", "1.0", "1.1")),
        padding_(builder.get_file().read_int("dfqa.head_padding", 0, 1)),
        head_weights_(builder.get_file().read_list<float>("dfqa.head_weights", 1, 4)),
        stem_(builder, version_1_0_ ? 7 : 3) {
    Size map_size = get_pooled_size(stem_.get_conv_size(kInputSize));
    for (int fire_index = 2; fire_index <= 9; ++fire_index) {
      const ChannelLayout input =
          fires_.empty() ? stem_.get_output_layout() : fires_.back().get_output_layout();
      fires_.emplace_back(builder, "fire" + std::to_string(fire_index), input, map_size);
      if (is_followed_by_pool(fire_index)) map_size = get_pooled_size(map_size);
    }
    const ChannelLayout trunk = fires_.back().get_output_layout();
    const ConvWeights heads =
        builder.get_file().read_conv("heads", trunk.channel_count, 1, static_cast<int>(head_weights_.size()));
    heads_ = builder.build_conv("heads", heads, trunk, {"", heads.output_count, StorageType::f32}, 1, kRelu,
                                Precision::accurate);
    for (int head = 0; head < heads.output_count; ++head)
      border_value_ += head_weights_[head] * std::max(heads.bias[head], 0.0F);
    if (builder.get_file().get_version() >= 2 && builder.get_file().has_conv("attributes")) {
      attributes_ = builder.build_conv("attributes",
                                       builder.get_file().read_conv("attributes", trunk.channel_count, 1, 3),
                                       trunk, {"", 3, StorageType::f32}, 1, kIdentity, Precision::accurate);
    }
  }

  bool has_attributes() const { return attributes_.has_value(); }

  void forward(ExecutionContext& context, const ImageView& face, QualityMap& map) const {
    ArenaTensor x = stem_.run(context, resize_input(context, face, kInputSize, Filter::antialiased).rows);
    for (int fire_index = 2; fire_index <= 9; ++fire_index) {
      x = fires_[fire_index - 2].run(context, std::move(x));
      if (is_followed_by_pool(fire_index)) x = run_max_pool(context, x);
    }
    const ArenaTensor heads = context.allocate_shared(x.rect.size(), 1, StorageType::f32);
    context.run_stage(1, [&](int /*task*/) {
      context.run_conv(heads_, x, heads);
      map = fuse_heads(heads);
      if (!attributes_) return;
      context.run_conv(*attributes_, x, heads);
      average_attributes(heads, map);
    });
  }

 private:
  bool is_followed_by_pool(int fire_index) const {
    return version_1_0_ ? fire_index == 4 || fire_index == 8 : fire_index == 3 || fire_index == 5;
  }

  static ArenaTensor run_max_pool(ExecutionContext& context, const Tensor& x) {
    ArenaTensor result = context.allocate_shared(get_pooled_size(x.rect.size()), x.plane_count, x.storage);
    context.run_stage(x.plane_count, [&](int plane) {
      context.run_max_pool(PoolKind::window3_stride2, x.slice_planes(plane, 1),
                           result.slice_planes(plane, 1));
    });
    return result;
  }

  QualityMap fuse_heads(const Tensor& heads) const {
    QualityMap map;
    map.side = heads.rect.width + 2 * padding_;
    const int count = map.side * map.side;
    std::fill_n(map.cells.begin(), count, border_value_);
    for (int y = 0; y < heads.rect.height; ++y) {
      for (int x = 0; x < heads.rect.width; ++x) {
        const auto* const cell = reinterpret_cast<const ChannelBlock*>(heads.at(0, x, y));
        map.cells[(y + padding_) * map.side + x + padding_] =
            std::inner_product(head_weights_.begin(), head_weights_.end(), cell->lanes, 0.0F);
      }
    }
    const float sum = std::accumulate(map.cells.begin(), map.cells.end(), 0.0F);
    map.score = is_finite(sum) ? std::clamp(sum / static_cast<float>(count), 0.0F, 1.0F) : kOverflowScore;
    return map;
  }

  /// The layer is linear, so the mean of its map equals its output for the trunk's mean.
  static void average_attributes(const Tensor& outputs, QualityMap& map) {
    constexpr float kDegreesPerUnit = 30;
    const auto* const cells = reinterpret_cast<const ChannelBlock*>(outputs.data);
    const std::ptrdiff_t cell_count = outputs.rect.size().area();
    std::array<float, 3> means{};
    for (std::ptrdiff_t cell = 0; cell < cell_count; ++cell) {
      for (std::size_t i = 0; i < means.size(); ++i)
        means[i] += cells[cell].lanes[i] / static_cast<float>(cell_count);
    }
    if (!is_finite(means[0] + means[1] + means[2])) map.score = kOverflowScore;
    map.attributes = {kDegreesPerUnit * means[0], kDegreesPerUnit * means[1],
                      std::clamp(means[2], 0.0F, 1.0F)};
  }

  bool version_1_0_;
  int padding_;
  std::vector<float> head_weights_;
  float border_value_ = 0;  ///< A padded 1x1 head outputs ReLU(bias) on its border.
  DfqaStem stem_;
  std::vector<Fire> fires_;
  Conv heads_;
  std::optional<Conv> attributes_;
};

}  // namespace snellen::detail
