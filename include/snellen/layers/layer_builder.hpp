// Builds a network's convolutions from a model file, for one instruction set and precision.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "snellen/conv/pack_conv_weights.hpp"
#include "snellen/conv/run_conv.hpp"
#include "snellen/core/precision.hpp"
#include "snellen/model/model_file.hpp"
#include "snellen/quantization/quantized_layout.hpp"

namespace snellen::detail {

/// Failures are recorded in the model file's status.
class LayerBuilder {
 public:
  /// `pool`, unless null, holds the packed weights, and must outlive the convolutions.
  LayerBuilder(ModelFile& file, const KernelTable& kernels, Precision precision, HugePagePool* pool = nullptr)
      : file_(file), kernels_(kernels), precision_(precision), pool_(pool) {
    if (precision == Precision::fast && !file.is_calibrated()) {
      file.set_error({ErrorCode::unsupported,
                      "the fast precision needs a calibrated model: run `snellen calibrate MODEL PHOTOS "
                      "--out NEW_MODEL`"});
    }
  }

  ModelFile& get_file() { return file_; }

  /// The largest scratch that any convolution so far needs.
  std::size_t get_conv_scratch_bytes() const { return conv_scratch_bytes_; }

  /// Of the tensors between layers.
  StorageType get_storage() const {
    const bool quantized = precision_ == Precision::fast && kernels_.find_gemm(ComputeType::int8) != nullptr;
    return quantized ? StorageType::u8 : StorageType::f32;
  }

  /// The output layout of the convolution that the file calls `name`.
  ChannelLayout make_layout(const std::string& name, int channel_count) {
    if (get_storage() == StorageType::f32) return {name, channel_count, StorageType::f32};
    return make_quantized_layout(name, file_.read_ranges(name, channel_count));
  }

  /// A stem's output is fp32 at every precision. It is nearly linear in the pixels, so in a dark frame its
  /// contrast is a few steps of a u8 range that also covers bright ones. Later layers amplify that contrast.
  static ChannelLayout make_stem_layout(const std::string& name, int channel_count) {
    return {name, channel_count, StorageType::f32};
  }

  /// A stem's `min_precision`. Its input is exact in u8, so int8 only rounds its weights. That small error is
  /// accepted where the alternative is fp32, at a quarter of the speed.
  Precision get_stem_precision() const {
    const bool is_int8 =
        get_storage() == StorageType::u8 && kernels_.find_gemm(ComputeType::int16) == nullptr;
    return is_int8 ? Precision::fast : Precision::accurate;
  }

  /// A convolution with the file's weights. An `output_count` of 0 accepts the file's.
  Conv build_conv(const std::string& name, const ChannelLayout& input, int kernel_size, int stride,
                  PostOps post_ops, int output_count = 0) {
    const ConvWeightsView weights = file_.view_conv(name, input.channel_count, kernel_size, output_count);
    return build_conv(name, weights, input, make_layout(name, weights.output_count), stride, post_ops);
  }

  /// A 3x3 with stride 1 and the file's weights, for maps of a known size. On a map of a few tiles,
  /// Winograd's F(4, 3) is bound by reading its weights and repays little of their memory and load time, so
  /// F(2, 3) is used.
  Conv build_conv3x3(const std::string& name, const ChannelLayout& input, Size map_size, PostOps post_ops) {
    constexpr int kMaxSmallArea = 4 * winograd::kTileSize * winograd::kTileSize;
    const ConvWeightsView weights = file_.view_conv(name, input.channel_count, 3, 0);
    return build_conv(name, weights, input, make_layout(name, weights.output_count), 1, post_ops,
                      Precision::fast, map_size.area() <= kMaxSmallArea);
  }

  /// A convolution with the given weights. It is computed at least as exactly as `min_precision`.
  Conv build_conv(const std::string& name, const ConvWeightsView& weights, const ChannelLayout& input,
                  const ChannelLayout& output, int stride, PostOps post_ops,
                  Precision min_precision = Precision::fast, bool has_small_tiles = false) {
    Conv conv;
    conv.name = name;
    conv.kernel_size = weights.kernel_size;
    conv.stride = stride;
    conv.has_small_tiles = has_small_tiles;
    conv.post_ops = post_ops;
    conv.input = input;
    conv.output = output;
    conv.kernels = &kernels_;
    select_algorithm(conv, std::min(precision_, min_precision));
    pack_weights(conv, weights);
    return conv;
  }

  /// The 6x6 with stride 4 on packed RGB, for RgbStride4Conv.
  Conv build_rgb_stride4_conv(const std::string& name, const ConvWeights& weights, PostOps post_ops) {
    Conv conv;
    conv.name = name;
    conv.post_ops = post_ops;
    conv.output = make_stem_layout(name, weights.output_count);
    conv.kernels = &kernels_;
    conv.gemm = get_stem_precision() == Precision::fast ? kernels_.find_gemm(ComputeType::int8)
                                                        : &get_uncalibrated_gemm(precision_);
    conv.algorithm = ConvAlgorithm::rgb_stride4;
    conv.input = RgbStride4Conv::make_input_layout(*conv.gemm);
    pack_weights(conv, RgbStride4Conv::flatten_weights(weights));
    return conv;
  }

 private:
  void pack_weights(Conv& conv, const ConvWeightsView& weights) {
    if (!file_.get_status()) return;
    if (Status status = pack_conv_weights(conv, weights, pool_); !status) file_.set_error(status.error());
    conv_scratch_bytes_ = std::max(conv_scratch_bytes_, get_scratch_bytes(conv));
  }

  const GemmConfig& get_uncalibrated_gemm(Precision precision) const {
    return precision == Precision::fp32 ? *kernels_.find_gemm(ComputeType::fp32)
                                        : kernels_.get_accurate_gemm();
  }

  static bool is_narrow_projection(const Conv& conv) {
    const PostOps& post_ops = conv.post_ops;
    return conv.kernel_size == 1 && conv.output.get_plane_count() == 1 &&
           conv.output.channel_count <= ProjectionParams::kMaxOutputs &&
           conv.input.storage == StorageType::f32 && conv.output.storage == StorageType::f32 &&
           post_ops.activation.kind == ActivationKind::identity && !post_ops.add_upsampled &&
           !post_ops.add_residual;
  }

  /// Winograd's transforms cost in proportion to inputs plus outputs, and it saves in proportion to inputs
  /// times outputs, so the choice goes by their harmonic mean. The thresholds are measured break-even points.
  void select_algorithm(Conv& conv, Precision precision) const {
    const GemmConfig* const fp32 = kernels_.find_gemm(ComputeType::fp32);
    const GemmConfig* const uncalibrated = &get_uncalibrated_gemm(precision);
    const bool int8 = precision == Precision::fast && get_storage() == StorageType::u8 &&
                      conv.input.storage == StorageType::u8;
    conv.gemm = int8 ? kernels_.find_gemm(ComputeType::int8) : uncalibrated;

    if (is_narrow_projection(conv)) {
      conv.algorithm = ConvAlgorithm::projection;
      conv.gemm = fp32;
    }
    // Winograd's points need 16 bits, which cancels its saving over an exact int8 dot product.
    if (conv.kernel_size != 3 || (int8 && !conv.gemm->saturating)) return;

    const std::int64_t channel_pairs = std::int64_t{conv.input.channel_count} * conv.output.channel_count;
    const std::int64_t harmonic_mean =
        2 * channel_pairs / (conv.input.channel_count + conv.output.channel_count);
    if (conv.stride == 2) {
      // It saves less here, and a deep layer has too few pixels to amortise reading four times the weights.
      const bool has_fp32_peak = uncalibrated == fp32 || uncalibrated->widening;
      const int min_mean = int8 ? 80 : (has_fp32_peak ? 16 : 40);
      if (harmonic_mean < min_mean || channel_pairs > (has_fp32_peak ? 128 * 128 : 64 * 128)) return;
    }
    conv.algorithm = ConvAlgorithm::winograd;
    conv.gemm =
        harmonic_mean < 24 ? fp32 : uncalibrated;  // A small GEMM does not repay quantizing the points.
  }

  ModelFile& file_;
  const KernelTable& kernels_;
  Precision precision_;
  HugePagePool* pool_;
  std::size_t conv_scratch_bytes_ = 0;
};

}  // namespace snellen::detail
