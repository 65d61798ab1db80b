// Pearson's correlation of 8-bit samples.
#pragma once

#include <cmath>

namespace snellen::detail {

/// Accumulates up to 32,768 pairs.
class Correlation {
 public:
  void add(int a, int b) {
    sum_a_ += a;
    sum_b_ += b;
    sum_aa_ += a * a;
    sum_bb_ += b * b;
    sum_ab_ += a * b;
  }

  /// -1 to 1, and 0 if either signal is constant. `count` is the number of pairs.
  float get_coefficient(double count) const {
    const double variance_a = sum_aa_ - 1.0 * sum_a_ * sum_a_ / count;
    const double variance_b = sum_bb_ - 1.0 * sum_b_ * sum_b_ / count;
    return static_cast<float>((sum_ab_ - 1.0 * sum_a_ * sum_b_ / count) /
                              std::sqrt((variance_a + 1) * (variance_b + 1)));
  }

 private:
  int sum_a_ = 0;
  int sum_b_ = 0;
  int sum_aa_ = 0;
  int sum_bb_ = 0;
  int sum_ab_ = 0;
};

}  // namespace snellen::detail
