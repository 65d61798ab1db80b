// A constant-velocity Kalman filter for the centre of a face.
#pragma once

#include <algorithm>
#include <cmath>

#include "snellen/image/landmarks.hpp"

namespace snellen::detail {

/// Both axes share one covariance. It is in units of the face's side, so that it suits any resolution.
class MotionFilter {
 public:
  Point position;  ///< In pixels.
  Point velocity;  ///< In pixels a second.

  /// The standard deviation of `position`, in face sides.
  float get_deviation() const { return std::sqrt(position_variance_); }

  void predict(float seconds) {
    constexpr float kAccelerationDensity = 6;  // Squared face sides per cubed second.
    position = {position.x + seconds * velocity.x, position.y + seconds * velocity.y};
    const float noise = kAccelerationDensity * seconds;
    position_variance_ += seconds * (2 * covariance_ + seconds * (velocity_variance_ + noise / 3));
    covariance_ += seconds * (velocity_variance_ + noise / 2);
    velocity_variance_ += noise;
  }

  /// @param deviation  Of `measured`, in face sides.
  void correct(Point measured, float deviation) {
    const float innovation_variance = position_variance_ + deviation * deviation;
    const float position_gain = position_variance_ / innovation_variance;
    const float velocity_gain = covariance_ / innovation_variance;
    const Point error{measured.x - position.x, measured.y - position.y};
    position = {position.x + position_gain * error.x, position.y + position_gain * error.y};
    velocity = {velocity.x + velocity_gain * error.x, velocity.y + velocity_gain * error.y};
    velocity_variance_ = std::max(0.0F, velocity_variance_ - velocity_gain * covariance_);
    covariance_ *= 1 - position_gain;
    position_variance_ *= 1 - position_gain;
  }

 private:
  float position_variance_ = 0.01F;
  float covariance_ = 0;
  float velocity_variance_ = 16;
};

}  // namespace snellen::detail
