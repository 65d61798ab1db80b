// Seeded numbers, weights and pictures.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>

#include "snellen/model/conv_weights.hpp"
#include "support/test_image.hpp"

namespace snellen::test {

/// Uses the engine's bits alone, so every standard library draws the same.
class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  int uniform_int(int minimum, int maximum) {
    return minimum + static_cast<int>(engine_() % (maximum - minimum + 1));
  }
  float uniform(float minimum, float maximum) {
    return minimum + (maximum - minimum) * static_cast<float>(engine_() >> 8U) / (1U << 24U);
  }

  /// Outputs have about `gain` times the magnitude of the inputs.
  detail::ConvWeights make_weights(int outputs, int inputs, int side, float gain = 1) {
    detail::ConvWeights result(outputs, inputs, side);
    const float bound = gain * std::sqrt(3.0F / static_cast<float>(inputs * side * side));
    for (float& value : result.values) value = uniform(-bound, bound);
    for (float& value : result.bias) value = uniform(-0.3F, 0.3F);
    return result;
  }

  TestImage make_image(Size size) {
    return generate_image(size, [&](int, int, int) { return engine_(); });
  }

 private:
  std::mt19937 engine_;
};

}  // namespace snellen::test
