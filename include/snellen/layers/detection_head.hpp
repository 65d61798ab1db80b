// A detection head, with YOLOv5's box decoding, and optionally landmarks.
#pragma once

#include <array>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "snellen/layers/layer_builder.hpp"
#include "snellen/postprocess/merge_levels.hpp"
#include "snellen/runtime/execution_context.hpp"

namespace snellen::detail {

/// Confidence is objectness times a class probability, so objectness alone rejects nearly every cell. Only
/// objectness is computed densely. The cells that pass are gathered, and all their outputs are computed in
/// fp32.
class DetectionHead {
  static constexpr int kObjectnessIndex = 4;  ///< After x, y, width and height, and before the classes.
  static constexpr int kBatchSize = 48;
  static constexpr int kLandmarkOutputCount = 2 * std::tuple_size_v<Landmarks>;

 public:
  /// One thread's scratch.
  struct Buffers {
    ArenaTensor objectness;
    ArenaTensor gathered;
    ArenaTensor outputs;  ///< A plane of landmarks, then the planes of the box and the classes.
  };

  struct Shape {
    int level;
    int stride;
    std::vector<float> anchors;  ///< Widths and heights in pixels, for at most 16.
    int class_count;
    bool has_landmarks;
  };

  DetectionHead(LayerBuilder& builder, const ChannelLayout& input, Shape shape) : shape_(std::move(shape)) {
    const std::string name = "head." + std::to_string(shape_.level);
    const int count = static_cast<int>(shape_.anchors.size() / 2);
    const int outputs = kObjectnessIndex + 1 + shape_.class_count;
    const ConvWeights weights = builder.get_file().read_conv(name, input.channel_count, 1, count * outputs);
    if (!builder.get_file().get_status()) return;
    objectness_conv_ =
        builder.build_conv(name + ".objectness", weights.select_outputs(kObjectnessIndex, count, outputs),
                           input, {"", count, StorageType::f32}, 1, kIdentity);
    for (int anchor = 0; anchor < count; ++anchor) {
      anchor_convs_.push_back(
          builder.build_conv(name + ".boxes", weights.select_outputs(anchor * outputs, outputs), input,
                             {"", outputs, StorageType::f32}, 1, kSigmoid, Precision::fp32));
    }
    if (shape_.has_landmarks) build_landmark_convs(builder, input, count);
  }

  Buffers allocate_buffers(ExecutionContext& context, Size max_tile_size) const {
    return {context.allocate_local(max_tile_size, 1, StorageType::f32),
            context.allocate_local({kBatchSize, 1}, objectness_conv_.input.get_plane_count(),
                                   objectness_conv_.input.storage),
            context.allocate_local({kBatchSize, 1}, 1 + anchor_convs_.front().output.get_plane_count(),
                                   StorageType::f32)};
  }

  void run(const ExecutionContext& context, const Buffers& buffers, const Tensor& tile,
           const CandidateSink& sink) const {
    const Tensor objectness = buffers.objectness.reshape_to(tile.rect);
    context.run_conv(objectness_conv_, tile, objectness);
    // The margin far exceeds the dense pass's rounding error, so the fp32 pass makes the decision.
    const float clamped = std::clamp(sink.get_decode_threshold(), 1e-30F, 0.999F);
    const float min_logit = std::log(clamped / (1 - clamped)) - 0.25F;
    const auto* const cells = reinterpret_cast<const ChannelBlock*>(objectness.data);
    const int cell_count = tile.rect.width * tile.rect.height;
    for (std::size_t anchor = 0; anchor < anchor_convs_.size(); ++anchor) {
      CellBatch batch{static_cast<int>(anchor), 0, {}};
      for (int cell = 0; cell < cell_count;) {
        for (batch.count = 0; cell < cell_count && batch.count < kBatchSize; ++cell) {
          if (cells[cell].lanes[anchor] > min_logit) batch.cells[batch.count++] = cell;
        }
        if (batch.count > 0) decode_batch(context, buffers, tile, batch, sink);
      }
    }
  }

 private:
  struct CellBatch {
    int anchor;
    int count;
    std::array<int, kBatchSize> cells;  ///< Row-major indices within the tile.
  };

  struct Cell {
    int anchor;
    int column;
    int row;
    Tensor outputs;  ///< One pixel.

    float get_output(int index) const {
      return reinterpret_cast<const ChannelBlock*>(outputs.skip_planes(index / kBlockChannels).data)
          ->lanes[index % kBlockChannels];
    }
  };

  void build_landmark_convs(LayerBuilder& builder, const ChannelLayout& input, int anchor_count) {
    const std::string name = "landmarks." + std::to_string(shape_.level);
    const ConvWeights weights =
        builder.get_file().read_conv(name, input.channel_count, 1, anchor_count * kLandmarkOutputCount);
    for (int anchor = 0; anchor < anchor_count && builder.get_file().get_status(); ++anchor) {
      landmark_convs_.push_back(builder.build_conv(
          name, weights.select_outputs(anchor * kLandmarkOutputCount, kLandmarkOutputCount), input,
          {"", kLandmarkOutputCount, StorageType::f32}, 1, kIdentity, Precision::fp32));
    }
  }

  void decode_batch(const ExecutionContext& context, const Buffers& buffers, const Tensor& tile,
                    const CellBatch& batch, const CandidateSink& sink) const {
    const auto get_column = [&](int i) { return tile.rect.x + batch.cells[i] % tile.rect.width; };
    const auto get_row = [&](int i) { return tile.rect.y + batch.cells[i] / tile.rect.width; };
    const Tensor gathered = buffers.gathered.reshape_to({0, 0, batch.count, 1});
    const Tensor outputs = buffers.outputs.reshape_to(gathered.rect);
    for (int i = 0; i < batch.count; ++i) {
      for (int plane = 0; plane < gathered.plane_count; ++plane) {
        std::memcpy(gathered.at(plane, i, 0), tile.at(plane, get_column(i), get_row(i)),
                    get_block_bytes(tile.storage));
      }
    }
    context.run_conv(anchor_convs_[batch.anchor], gathered, outputs.skip_planes(1));
    if (shape_.has_landmarks)
      context.run_conv(landmark_convs_[batch.anchor], gathered, outputs.slice_planes(0, 1));

    std::array<Candidate, kBatchSize> passed;
    std::array<Landmarks, kBatchSize> landmarks;
    int count = 0;
    for (int i = 0; i < batch.count; ++i) {
      const Cell cell{batch.anchor, get_column(i), get_row(i), outputs.crop({i, 0, 1, 1})};
      // A model whose activations overflow must not produce a NaN box or landmark.
      if (decode_box(cell, passed[count]) && sink.observe_and_filter(passed[count]) &&
          (!shape_.has_landmarks || decode_landmarks(cell, landmarks[count])))
        ++count;
    }
    sink.add(passed.data(), shape_.has_landmarks ? landmarks.data() : nullptr, count);
  }

  /// @return Whether the result is finite.
  bool decode_box(const Cell& cell, Candidate& candidate) const {
    const auto get_output = [&](int index) { return cell.get_output(kBlockChannels + index); };
    int label = 0;
    float max_probability = 0;
    for (int class_index = 0; class_index < shape_.class_count; ++class_index) {
      const float probability = get_output(kObjectnessIndex + 1 + class_index);
      if (probability > max_probability) {
        max_probability = probability;
        label = class_index;
      }
    }
    const float confidence = max_probability * get_output(kObjectnessIndex);
    const auto stride = static_cast<float>(shape_.stride);
    const float x = (2 * get_output(0) - 0.5F + static_cast<float>(cell.column)) * stride;
    const float y = (2 * get_output(1) - 0.5F + static_cast<float>(cell.row)) * stride;
    const float half_width = 2 * get_output(2) * get_output(2) * shape_.anchors[2 * cell.anchor];
    const float half_height = 2 * get_output(3) * get_output(3) * shape_.anchors[2 * cell.anchor + 1];
    const std::int64_t tie_breaker = (std::int64_t{shape_.level * kBlockChannels + cell.anchor} << 56) +
                                     (std::int64_t{cell.row} << 28) + cell.column;
    candidate = {
        {x - half_width, y - half_height, x + half_width, y + half_height}, confidence, label, tie_breaker};
    return is_finite(confidence + x + y + half_width + half_height);
  }

  /// @return Whether the result is finite.
  bool decode_landmarks(const Cell& cell, Landmarks& landmarks) const {
    const auto stride = static_cast<float>(shape_.stride);
    float sum = 0;
    int index = 0;
    for (Point& point : landmarks) {
      point.x = (static_cast<float>(cell.column) + 0.5F) * stride +
                cell.get_output(index++) * shape_.anchors[2 * cell.anchor];
      point.y = (static_cast<float>(cell.row) + 0.5F) * stride +
                cell.get_output(index++) * shape_.anchors[2 * cell.anchor + 1];
      sum += point.x + point.y;
    }
    return is_finite(sum);
  }

  Shape shape_;
  Conv objectness_conv_;
  std::vector<Conv> anchor_convs_;    ///< By anchor.
  std::vector<Conv> landmark_convs_;  ///< By anchor, or empty.
};

}  // namespace snellen::detail
