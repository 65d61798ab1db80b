// The layers of the networks: convolution, fire, CSP, SPPF, upsampling and pooling.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "layer_workload.hpp"

namespace snellen::bench {

using detail::ArenaTensor, detail::ChannelLayout, detail::Conv, detail::ExecutionContext,
    detail::LayerBuilder, detail::Tensor;

inline detail::Activation get_activation(const Parameters& parameters) {
  const std::string& name = parameters.get_text("activation");
  if (name == "leaky_relu") return {detail::ActivationKind::leaky_relu, 0.1F};
  return name == "silu" ? detail::kSilu : (name == "relu" ? detail::kRelu : detail::kIdentity);
}

inline Size divide_size(Size size, int divisor) {
  return {detail::ceil_div(size.width, divisor), detail::ceil_div(size.height, divisor)};
}

/// Runs `conv` over a new tensor of `size`, in tiles.
inline ArenaTensor run_tiled_conv(ExecutionContext& context, const Conv& conv, const Tensor& input, Size size,
                                  const Tensor& coarse_addend = {}) {
  ArenaTensor output = context.allocate_shared(size, conv.output.get_plane_count(), conv.output.storage);
  context.run_stage(detail::make_stage_tiling(output),
                    [&](Rect tile) { context.run_conv(conv, input, output.crop(tile), coarse_addend); });
  return output;
}

inline LayerShape get_conv_shape(const Parameters& parameters) {
  const int input_count = parameters.get_integer("in");
  return {parameters.get_size("size"),
          input_count,
          {{"conv", input_count, parameters.get_integer("out"), parameters.get_integer("kernel")}},
          {"in", "out", "kernel"}};
}

inline Status check_conv(const Parameters& parameters) {
  if (parameters.get_integer("kernel") == 1) {
    if (parameters.get_integer("stride") != 1)
      return make_usage_error({"stride is 2; expected 1 for kernel=1"});
    if (parameters.get_text("algorithm") == "winograd")
      return make_usage_error({"algorithm is winograd; expected auto or direct for kernel=1"});
  }
  return check_layer_shape(parameters, get_conv_shape(parameters));
}

/// Repacks `conv` for `algorithm`, in the narrowest number type that the precision gives that algorithm.
inline void force_algorithm(LayerBuilder& builder, Precision precision, detail::ConvAlgorithm algorithm,
                            Conv& conv) {
  using detail::ComputeType;
  const bool is_int8 =
      algorithm == detail::ConvAlgorithm::direct && conv.input.storage == detail::StorageType::u8;
  conv.algorithm = algorithm;
  conv.gemm = precision == Precision::fp32 ? conv.kernels->find_gemm(ComputeType::fp32)
              : is_int8                    ? conv.kernels->find_gemm(ComputeType::int8)
                                           : &conv.kernels->get_accurate_gemm();
  detail::ModelFile& file = builder.get_file();
  const detail::ConvWeights weights = file.read_conv(conv.name, conv.input.channel_count, conv.kernel_size);
  if (!file.get_status()) return;
  if (const Status status = detail::pack_conv_weights(conv, weights); !status) file.set_error(status.error());
}

inline Layer build_conv(const Parameters& parameters, LayerBuilder& builder, const ChannelLayout& layout) {
  const auto conv = std::make_shared<Conv>(
      builder.build_conv("conv", layout, parameters.get_integer("kernel"), parameters.get_integer("stride"),
                         get_activation(parameters)));
  if (const std::string& algorithm = parameters.get_text("algorithm"); algorithm != "auto") {
    force_algorithm(builder, get_precision(parameters),
                    algorithm == "direct" ? detail::ConvAlgorithm::direct : detail::ConvAlgorithm::winograd,
                    *conv);
  }
  if (!builder.get_file().get_status()) return {};
  return {[conv](ExecutionContext& context, const Tensor& input) {
            run_tiled_conv(context, *conv, input, divide_size(input.rect.size(), conv->stride));
          },
          detail::get_scratch_bytes(*conv)};
}

inline LayerShape get_fire_shape(const Parameters& parameters) {
  const int input_count = parameters.get_integer("in");
  const int squeeze_count = parameters.get_integer("squeeze");
  const int expand_count = parameters.get_integer("expand");
  return {parameters.get_size("size"),
          input_count,
          {{"fire.squeeze", input_count, squeeze_count, 1},
           {"fire.expand1x1", squeeze_count, expand_count, 1},
           {"fire.expand3x3", squeeze_count, expand_count, 3}},
          {"in", "squeeze", "expand"}};
}

inline Layer build_fire(const Parameters& parameters, LayerBuilder& builder, const ChannelLayout& layout) {
  return {[fire = std::make_shared<detail::Fire>(builder, "fire", layout, parameters.get_size("size"))](
              ExecutionContext& context, const Tensor& input) { fire->run(context, ArenaTensor{input}); }};
}

inline LayerShape get_csp_shape(const Parameters& parameters) {
  const int input_count = parameters.get_integer("in");
  const int output_count = parameters.get_integer("out");
  const int hidden_count = detail::ceil_div(output_count, 2);
  LayerShape shape{parameters.get_size("size"),
                   input_count,
                   {{"csp.main", input_count, hidden_count, 1},
                    {"csp.bypass", input_count, hidden_count, 1},
                    {"csp.merge", 2 * hidden_count, output_count, 1}},
                   {"in", "out", "depth"}};
  for (int index = 0; index < parameters.get_integer("depth"); ++index) {
    const std::string prefix = "csp." + std::to_string(index);
    shape.convs.push_back({prefix + ".reduce", hidden_count, hidden_count, 1});
    shape.convs.push_back({prefix + ".spatial", hidden_count, hidden_count, 3});
  }
  return shape;
}

inline Layer build_csp(const Parameters& parameters, LayerBuilder& builder, const ChannelLayout& layout) {
  const detail::Activation activation = get_activation(parameters);
  const auto weights = detail::CspEntry::read(builder, "csp", layout.channel_count);
  const auto entry = std::make_shared<Conv>(
      builder.build_conv("csp.entry", weights.weights, layout, weights.get_output_layout(), 1, activation));
  const auto csp = std::make_shared<detail::Csp>(builder, "csp", weights,
                                                 parameters.get_integer("residual") == 1, activation);
  return {[entry, csp](ExecutionContext& context, const Tensor& input) {
    const ArenaTensor output =
        context.allocate_shared(input.rect.size(), csp->get_plane_count(), input.storage);
    csp->run(
        context, output, [&](const Tensor& tile) { context.run_conv(*entry, input, tile); },
        [](const Tensor& /*tile*/) {});
  }};
}

inline LayerShape get_sppf_shape(const Parameters& parameters) {
  const int channel_count = parameters.get_integer("channels");
  const int hidden_count = detail::ceil_div(channel_count, 2);
  return {
      parameters.get_size("size"),
      channel_count,
      {{"sppf.reduce", channel_count, hidden_count, 1}, {"sppf.merge", 4 * hidden_count, channel_count, 1}},
      {"channels"}};
}

inline Layer build_sppf(const Parameters& parameters, LayerBuilder& builder, const ChannelLayout& layout) {
  return {[sppf = std::make_shared<detail::Sppf>(builder, "sppf", layout, get_activation(parameters))](
              ExecutionContext& context, const Tensor& input) { sppf->run(context, input); }};
}

inline LayerShape get_upsample_shape(const Parameters& parameters) {
  const int input_count = parameters.get_integer("in");
  const int output_count = parameters.get_integer("out");
  return {parameters.get_size("size"),
          input_count,
          {{"coarse", input_count, output_count, 1}, {"fine", input_count, output_count, 1}},
          {"in", "out"}};
}

/// The engine never stores an upsampled tensor: the 1x1 that follows runs on the coarse input, and its sums
/// are upsampled as they are added to those of the fine input. The coarse input is a corner of the fine one.
inline Layer build_upsample(const Parameters& parameters, LayerBuilder& builder,
                            const ChannelLayout& layout) {
  const auto weights = builder.get_file().read_conv("coarse", layout.channel_count, 1);
  const auto coarse = std::make_shared<Conv>(builder.build_conv(
      "coarse", weights, layout, {"", weights.output_count, detail::StorageType::f32}, 1, detail::kIdentity));
  const auto fine = std::make_shared<Conv>(builder.build_conv(
      "fine", layout, 1, 1, detail::PostOps(get_activation(parameters)).with_upsampled_addend()));
  return {[coarse, fine](ExecutionContext& context, const Tensor& input) {
    const ArenaTensor sums = run_tiled_conv(context, *coarse, input, divide_size(input.rect.size(), 2));
    run_tiled_conv(context, *fine, input, input.rect.size(), sums);
  }};
}

inline LayerShape get_pool_shape(const Parameters& parameters) {
  return {parameters.get_size("size"), parameters.get_integer("channels"), {}, {"channels"}};
}

inline Size get_pool_output_size(const Parameters& parameters) {
  const Size size = parameters.get_size("size");
  return parameters.get_integer("window") == 3 ? Size{size.width / 2, size.height / 2} : size;
}

inline Layer build_pool(const Parameters& parameters, LayerBuilder& /*builder*/,
                        const ChannelLayout& /*layout*/) {
  const auto kind = parameters.get_integer("window") == 3 ? detail::PoolKind::window3_stride2
                                                          : detail::PoolKind::window5_stride1;
  return {[kind, size = get_pool_output_size(parameters)](ExecutionContext& context, const Tensor& input) {
    const ArenaTensor output = context.allocate_shared(size, input.plane_count, input.storage);
    context.run_stage(input.plane_count, [&](int plane) {
      context.run_max_pool(kind, input.slice_planes(plane, 1), output.slice_planes(plane, 1));
    });
  }};
}

inline Result<Workload> prepare_pool(const Parameters& parameters) {
  const LayerShape shape = get_pool_shape(parameters);
  Result<Workload> workload = prepare_layer(parameters, shape, build_pool);
  if (!workload) return workload;
  const int window = parameters.get_integer("window");
  const auto output_area = static_cast<double>(get_pool_output_size(parameters).area());
  workload->work = make_streaming_work(output_area * shape.input_count * (window * window - 1),
                                       workload->work.byte_count * (1 + output_area / shape.size.area()));
  workload->work.peak_seconds /= parameters.get_integer("threads");
  return workload;
}

template <LayerShape (*GetShape)(const Parameters&)>
Status check_shape(const Parameters& parameters) {
  return check_layer_shape(parameters, GetShape(parameters));
}

template <LayerShape (*GetShape)(const Parameters&), BuildLayer Build>
Result<Workload> prepare_shape(const Parameters& parameters) {
  return prepare_layer(parameters, GetShape(parameters), Build);
}

inline std::vector<Case> make_layer_cases() {
  const auto make_channel_spec = [](const char* name, const char* defaults) {
    return make_integer_spec(name, defaults, 1, detail::kMaxChannels);
  };
  const ParameterSpec size = make_size_spec("size", "40x30");
  const ParameterSpec in = make_channel_spec("in", "64");
  const ParameterSpec out = make_channel_spec("out", "64");
  const ParameterSpec channels = make_channel_spec("channels", "128");
  const ParameterSpec activation =
      make_choice_spec("activation", "relu", {"relu", "silu", "leaky_relu", "identity"});
  return {{"conv", "a convolution with its activation, padded by kernel / 2",
           add_inference_specs({size, in, out, make_choice_spec("kernel", "3", {"1", "3"}),
                                make_integer_spec("stride", "1", 1, 2), activation,
                                make_choice_spec("algorithm", "auto", {"auto", "direct", "winograd"})}),
           prepare_shape<get_conv_shape, build_conv>, check_conv},
          {"fire", "SqueezeNet's fire module; `expand` is the width of each of its two branches",
           add_inference_specs({make_size_spec("size", "31x31"), in, make_channel_spec("squeeze", "16"),
                                make_channel_spec("expand", "64")}),
           prepare_shape<get_fire_shape, build_fire>, check_shape<get_fire_shape>},
          {"csp", "a CSP block (YOLOv5's C3) of `depth` bottlenecks, each out / 2 wide",
           add_inference_specs({size, in, out, make_integer_spec("depth", "1", 1, 16),
                                make_integer_spec("residual", "1", 0, 1), activation}),
           prepare_shape<get_csp_shape, build_csp>, check_shape<get_csp_shape>},
          {"sppf", "SPPF: a 1x1 to channels / 2, three 5x5 max pools and a 1x1",
           add_inference_specs({make_size_spec("size", "20x15"), channels, activation}),
           prepare_shape<get_sppf_shape, build_sppf>, check_shape<get_sppf_shape>},
          {"upsample",
           "2x upsampling to `size`, concatenation with a skip and a 1x1, fused; both inputs are `in` wide",
           add_inference_specs({size, in, out, activation}),
           prepare_shape<get_upsample_shape, build_upsample>, check_shape<get_upsample_shape>},
          {"pool", "max pooling: a window of 3 has stride 2, and one of 5 has stride 1",
           add_inference_specs(
               {make_size_spec("size", "31x31", 2), channels, make_choice_spec("window", "3", {"3", "5"})}),
           prepare_pool, check_shape<get_pool_shape>}};
}

}  // namespace snellen::bench
