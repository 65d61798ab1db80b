// Scalar reference implementations of the layers: the oracle for every kernel and network.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "snellen/core/geometry.hpp"
#include "snellen/kernels/post_ops.hpp"
#include "snellen/model/conv_weights.hpp"
#include "snellen/postprocess/candidate_list.hpp"

namespace snellen::reference {

/// [channel][row][column]
struct FeatureMap {
  int channels = 0;
  Size size;
  std::vector<float> values;

  FeatureMap() = default;

  template <class Value>
  FeatureMap(int count, Size shape, const Value& value) : channels(count), size(shape) {
    for (int c = 0; c < channels; ++c) {
      for (int y = 0; y < size.height; ++y) {
        for (int x = 0; x < size.width; ++x) values.push_back(static_cast<float>(value(c, x, y)));
      }
    }
  }

  float at(int c, int x, int y, float outside = 0) const {
    if (x < 0 || y < 0 || x >= size.width || y >= size.height) return outside;
    return values[(c * size.height + y) * size.width + x];
  }
};

/// A value that is not finite counts as an error of 1e30.
inline float get_max_error(const FeatureMap& actual, const FeatureMap& expected) {
  float max_error = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const float error = std::abs(actual.values[i] - expected.values[i]);
    max_error = detail::is_finite(error) ? std::max(max_error, error) : 1e30F;
  }
  return max_error;
}

inline FeatureMap conv(const FeatureMap& in, const detail::ConvWeights& weights, int stride, int padding) {
  const auto side = [&](int length) { return (length + 2 * padding - weights.kernel_size) / stride + 1; };
  return {weights.output_count, {side(in.size.width), side(in.size.height)}, [&](int output, int x, int y) {
            double sum = weights.bias[output];
            for (int row = 0; row < weights.kernel_size; ++row) {
              for (int column = 0; column < weights.kernel_size; ++column) {
                for (int input = 0; input < weights.input_count; ++input) {
                  sum += double{weights.at(output, input, row * weights.kernel_size + column)} *
                         in.at(input, x * stride + column - padding, y * stride + row - padding);
                }
              }
            }
            return sum;
          }};
}

template <class Function>
FeatureMap transform_values(FeatureMap map, const Function& function) {
  for (float& value : map.values) value = function(value);
  return map;
}

inline FeatureMap relu(const FeatureMap& map) {
  return transform_values(map, [](float x) { return std::max(x, 0.0F); });
}

/// The power stays finite, which a build with -ffast-math assumes.
inline float logistic(float x) {
  return 1 / (1 + std::exp(std::min(-x, 80.0F)));
}

inline FeatureMap leaky_relu(const FeatureMap& map, float negative_slope) {
  return transform_values(map, [&](float x) { return x < 0 ? x * negative_slope : x; });
}

inline FeatureMap sigmoid(const FeatureMap& map) {
  return transform_values(map, logistic);
}

inline FeatureMap silu(const FeatureMap& map) {
  return transform_values(map, [](float x) { return x * logistic(x); });
}

inline FeatureMap apply_activation(const FeatureMap& map, detail::Activation activation) {
  switch (activation.kind) {
    case detail::ActivationKind::identity:
      break;
    case detail::ActivationKind::relu:
      return relu(map);
    case detail::ActivationKind::leaky_relu:
      return leaky_relu(map, activation.negative_slope);
    case detail::ActivationKind::sigmoid:
      return sigmoid(map);
    case detail::ActivationKind::silu:
      return silu(map);
  }
  return map;
}

inline FeatureMap add(const FeatureMap& a, const FeatureMap& b) {
  return {a.channels, a.size, [&](int c, int x, int y) { return a.at(c, x, y) + b.at(c, x, y); }};
}

inline FeatureMap concatenate(FeatureMap a, const FeatureMap& b) {
  a.channels += b.channels;
  a.values.insert(a.values.end(), b.values.begin(), b.values.end());
  return a;
}

inline FeatureMap upsample(const FeatureMap& map) {
  return {map.channels, {2 * map.size.width, 2 * map.size.height}, [&](int c, int x, int y) {
            return map.at(c, x / 2, y / 2);
          }};
}

/// The size is rounded up.
inline FeatureMap max_pool(const FeatureMap& in, int side, int stride, int padding) {
  const auto length = [&](int source) { return detail::ceil_div(source + 2 * padding - side, stride) + 1; };
  return {in.channels, {length(in.size.width), length(in.size.height)}, [&](int c, int x, int y) {
            float maximum = std::numeric_limits<float>::lowest();
            for (int tap = 0; tap < side * side; ++tap) {
              maximum = std::max(maximum, in.at(c, x * stride + tap % side - padding,
                                                y * stride + tap / side - padding, maximum));
            }
            return maximum;
          }};
}

inline double iou(const Box& a, const Box& b) {
  const double intersection = double{std::max(0.0F, std::min(a.x2, b.x2) - std::max(a.x1, b.x1))} *
                              std::max(0.0F, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
  return intersection > 0 ? intersection / (a.width() * a.height() + b.width() * b.height() - intersection)
                          : 0;
}

/// By its definition: take the best, or the earliest of the best, drop all that overlap it, and repeat.
inline std::vector<detail::Candidate> nms(std::vector<detail::Candidate> remaining, float iou_threshold,
                                          bool across_classes) {
  std::vector<detail::Candidate> kept;
  while (!remaining.empty()) {
    const detail::Candidate best =
        *std::max_element(remaining.begin(), remaining.end(), [](const auto& a, const auto& b) {
          return std::pair(a.confidence, -a.tie_breaker) < std::pair(b.confidence, -b.tie_breaker);
        });
    kept.push_back(best);
    const auto is_suppressed = [&](const detail::Candidate& other) {
      return other.tie_breaker == best.tie_breaker ||
             ((across_classes || other.label == best.label) && iou(other.box, best.box) > iou_threshold);
    };
    remaining.erase(std::remove_if(remaining.begin(), remaining.end(), is_suppressed), remaining.end());
  }
  return kept;
}

}  // namespace snellen::reference
