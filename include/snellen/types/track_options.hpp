// A face tracker's options.
#pragma once

#include <optional>
#include <string>

#include "snellen/core/result.hpp"

namespace snellen {

struct TrackOptions {
  int max_tracks = 32;        ///< 1 to 256. Past it, the largest faces are kept.
  int max_frame_side = 4096;  ///< 1 to 32,768. It bounds the memory; a larger frame is an error.
  int crop_size = 112;        ///< The side of a best shot's crop, 1 to 4,096.
  /// As in DetectOptions. A face of under 80% of it starts no track.
  std::optional<int> min_face_size{};
  /// A detection above it can start a track, and one above half of it can continue one. If unset, the
  /// model's.
  std::optional<float> confidence{};
  float min_quality = 0;                     ///< A best shot of lower quality is not delivered.
  std::optional<float> target_quality{};     ///< A shot of this quality is delivered at once.
  std::optional<double> max_wait_seconds{};  ///< The best shot is delivered this long after its track starts.
  double lost_timeout_seconds = 1.5;         ///< A track ends when its face has not been seen for this long.
  /// Every part of the frame that changes is searched for new faces within about this time.
  double search_period_seconds = 1;

  /// @return `invalid_argument`, naming the option, if one is out of range.
  Status check() const {
    Status status = detail::check_range("max_tracks", max_tracks, 1, 256);
    if (status) status = detail::check_range("max_frame_side", max_frame_side, 1, 32768);
    if (status) status = detail::check_range("crop_size", crop_size, 1, 4096);
    if (status) status = detail::check_range("min_face_size", min_face_size.value_or(1), 1, 32768);
    if (status) status = detail::check_fraction("confidence", confidence.value_or(0));
    if (status) status = detail::check_fraction("min_quality", min_quality);
    if (status) status = detail::check_fraction("target_quality", target_quality.value_or(0));
    if (status) status = check_duration("max_wait_seconds", max_wait_seconds.value_or(0));
    if (status) status = check_duration("lost_timeout_seconds", lost_timeout_seconds);
    if (status) status = check_duration("search_period_seconds", search_period_seconds);
    return status;
  }

 private:
  static Status check_duration(const char* name, double seconds) {
    if (detail::is_finite(static_cast<float>(seconds)) && seconds >= 0) return {};
    return detail::make_error(ErrorCode::invalid_argument, {name, " is ", std::to_string(seconds),
                                                            "; expected a finite value of 0 or more"});
  }
};

}  // namespace snellen
