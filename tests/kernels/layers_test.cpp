// The detector's stem and CSP block, against the reference layers.
#include "kernels/each_isa.hpp"
#include "snellen/layers/csp.hpp"
#include "snellen/layers/yolo_stem.hpp"
#include "snellen/runtime/memory_plan.hpp"
#include "support/loading.hpp"
#include "support/owned_tensor.hpp"
#include "support/synthetic_models.hpp"

namespace snellen::test {
namespace {

SNELLEN_TEST_EACH_ISA(Layers);

/// Builds layers from a model with random weights, and runs them in guarded memory.
class LayerRunner {
 public:
  LayerRunner(const ModelBuilder& model, const detail::KernelTable& kernels, Precision precision)
      : kernels_(kernels),
        bytes_(model.serialize()),
        file_(unwrap(detail::ModelFile::open(bytes_.data(), bytes_.size()))),
        builder_(file_, kernels, precision) {}

  detail::LayerBuilder& get_builder() { return builder_; }

  template <class Forward>
  void run(const Forward& forward) const {
    ASSERT_TRUE(file_.get_status()) << file_.get_status().error().message;
    const auto plan =
        unwrap(detail::MemoryPlan::measure(kernels_, builder_.get_conv_scratch_bytes(), forward));
    const GuardedBuffer memory(plan.get_total_bytes(1));
    plan.run(memory.data(), {}, nullptr, forward);
  }

 private:
  const detail::KernelTable& kernels_;
  std::string bytes_;
  detail::ModelFile file_;
  detail::LayerBuilder builder_;
};

TEST_P(Layers, StemMatchesTheReferenceAtEitherStride) {
  ModelBuilder model("rayolo");
  model.add_conv("stem", 19, 3, 6);
  model.add_conv("next", 5, 19, 3);
  for (const int stride : {2, 4}) {
    for (const Size size : {Size{1, 1}, Size{32, 80}, Size{840, 13}}) {
      const TestImage photo = Random(1).make_image(size);
      const detail::LetterboxedImage image{*detail::as_rgb(photo.view()), detail::letterbox(size, size, 16)};
      const Rect image_rect{image.letterbox.left, image.letterbox.top, size.width, size.height};
      const reference::FeatureMap padded(3, image.letterbox.padded, [&](int c, int x, int y) {
        const bool in_image = detail::intersect(image_rect, {x, y, 1, 1}).size().area() > 0;
        return (in_image ? photo.at(x - image_rect.x, y - image_rect.y, c) : 114) / 255.0;
      });
      const reference::FeatureMap stem_output =
          reference::relu(reference::conv(padded, model.convs.at("stem"), stride, stride == 2 ? 2 : 1));
      const reference::FeatureMap expected = reference::conv(stem_output, model.convs.at("next"), 2, 1);

      for (const Precision precision : {Precision::fp32, Precision::accurate}) {
        LayerRunner runner(model, get_kernels(), precision);
        const detail::YoloStem stem(runner.get_builder(), stride, detail::kRelu);
        const detail::Conv next =
            runner.get_builder().build_conv("next", stem.get_output_layout(), 3, 2, detail::kIdentity);
        const OwnedTensor output(next.output, expected.size);
        runner.run([&](detail::ExecutionContext& context) {
          const auto buffers = stem.allocate_buffers(context, expected.size);
          context.run_stage(
              1, [&](int /*task*/) { stem.run(context, buffers, image, next, output.get_tensor()); });
        });
        EXPECT_LE(reference::get_max_error(output.dequantize(), expected),
                  precision == Precision::fp32 ? 2e-5F : 1e-3F)
            << "stride " << stride << ", " << detail::describe(size) << ", " << to_string(precision);
      }
    }
  }
}

TEST_P(Layers, CspMatchesTheReferenceWithIndependentWidths) {
  Random random(1);
  for (int iteration = 0; iteration < 12; ++iteration) {
    const bool residual = iteration % 3 == 0;
    const detail::Activation activation{detail::ActivationKind::leaky_relu, 0.1F};
    ModelBuilder model("rayolo");
    const auto add_layer = [&](const std::string& name, const reference::FeatureMap& input, int kernel_size,
                               int output_count = 0) {
      model.add_conv(name, output_count > 0 ? output_count : random.uniform_int(1, 40), input.channels,
                     kernel_size, 1);
      return reference::apply_activation(reference::conv(input, model.convs.at(name), 1, kernel_size / 2),
                                         activation);
    };
    const reference::FeatureMap input(5, {9, 6}, [&](int, int, int) { return random.uniform(-1, 1); });
    reference::FeatureMap main = add_layer("csp.main", input, 1);
    for (const std::string prefix : {"csp.0", "csp.1"}) {
      const reference::FeatureMap branch = add_layer(
          prefix + ".spatial", add_layer(prefix + ".reduce", main, 1), 3, residual ? main.channels : 0);
      main = residual ? reference::add(main, branch) : branch;
    }
    const reference::FeatureMap expected =
        add_layer("csp.merge", reference::concatenate(main, add_layer("csp.bypass", input, 1)), 1);

    LayerRunner runner(model, get_kernels(), Precision::fp32);
    detail::LayerBuilder& builder = runner.get_builder();
    const detail::ChannelLayout input_layout("", input.channels, detail::StorageType::f32);
    const auto entry = detail::CspEntry::read(builder, "csp", input.channels);
    const detail::Conv entry_conv =
        builder.build_conv("entry", entry.weights, input_layout, entry.get_output_layout(), 1, activation);
    const detail::Csp csp(builder, "csp", entry, residual, activation);
    const OwnedTensor source(input_layout, input);
    const OwnedTensor output(csp.get_output_layout(), input.size);
    runner.run([&](detail::ExecutionContext& context) {
      const auto x = context.allocate_shared(input.size, csp.get_plane_count(), detail::StorageType::f32);
      csp.run(
          context, x,
          [&](const detail::Tensor& tile) { context.run_conv(entry_conv, source.get_tensor(), tile); },
          [&](const detail::Tensor& tile) { output.copy_from(tile); });
    });
    EXPECT_LE(reference::get_max_error(output.dequantize(), expected), 2e-5F) << "iteration " << iteration;
  }
}

}  // namespace
}  // namespace snellen::test
