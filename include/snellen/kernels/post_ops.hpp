// The element-wise operations that follow a convolution.
#pragma once

#include "snellen/core/tensor.hpp"

namespace snellen::detail {

enum class ActivationKind { identity, relu, leaky_relu, sigmoid, silu };

struct Activation {
  ActivationKind kind = ActivationKind::identity;
  float negative_slope = 0;  ///< For leaky_relu.
};

inline constexpr Activation kIdentity{};
inline constexpr Activation kRelu{ActivationKind::relu};
inline constexpr Activation kSigmoid{ActivationKind::sigmoid};
inline constexpr Activation kSilu{ActivationKind::silu};

/// output = activation(accumulators + upsample(coarse_addend)) + residual, where each term is optional.
struct PostOps {
  Activation activation;
  bool add_upsampled = false;  ///< The addend is an fp32 tensor of half the resolution.
  bool add_residual = false;   ///< The residual is the previous content of the output.

  PostOps(Activation function = {}) : activation(function) {}

  PostOps with_upsampled_addend(bool enabled = true) const {
    PostOps result = *this;
    result.add_upsampled = enabled;
    return result;
  }

  PostOps with_residual(bool enabled = true) const {
    PostOps result = *this;
    result.add_residual = enabled;
    return result;
  }
};

/// A u8 value q represents (q - zero_point) * scale.
struct QuantParams {
  const ChannelBlock* scale;
  const ChannelBlock* zero_point;
};

/// Applies the post-ops to one plane of `accumulators`, and writes `output`.
struct PostOpsParams {
  const ChannelBlock* accumulators;
  int accumulator_row_stride;  ///< In channel blocks.
  PostOps post_ops;
  Tensor output;
  QuantParams output_quant;
  QuantParams residual_quant;
  Tensor coarse_addend;
};

}  // namespace snellen::detail
