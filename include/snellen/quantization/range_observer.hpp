// Records the range of each channel while a network runs in fp32.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "snellen/quantization/calibrated_copy.hpp"
#include "snellen/runtime/observer.hpp"

namespace snellen::detail {

class RangeObserver : public Observer {
 public:
  bool empty() const { return layers_.empty(); }

  /// Later images only widen the ranges.
  void freeze_means() { mean_weight_ = 0; }

  /// The maxima since the last call become one sample. A range then ends at a bound on the samples' maxima.
  void end_sample() {
    for (auto& [name, layer] : layers_) {
      for (PlaneStatistics& plane : layer.planes) {
        for (int lane = 0; lane < kBlockChannels; ++lane)
          plane.peaks[lane].add(std::exchange(plane.max[lane], 0.0F));
      }
    }
  }

  void on_conv(const Conv& conv, const Tensor& output, double /*seconds*/) override {
    for (const ChannelLayout::Segment& segment : conv.output.segments) {
      if (segment.name.empty()) continue;
      LayerStatistics& layer = layers_[segment.name];
      layer.planes.resize(ceil_div(segment.channel_count, kBlockChannels));
      layer.channel_count = segment.channel_count;
      layer.pixel_count += mean_weight_ * static_cast<double>(output.rect.size().area());
      int plane = segment.first_plane;
      for (PlaneStatistics& statistics : layer.planes) add(statistics, output.slice_planes(plane++, 1));
    }
  }

  CalibrationRanges get_ranges() const {
    CalibrationRanges ranges;
    for (const auto& [name, layer] : layers_) {
      for (int channel = 0; channel < layer.channel_count; ++channel) {
        const PlaneStatistics& plane = layer.planes[channel / kBlockChannels];
        const int lane = channel % kBlockChannels;
        const float max = std::max(plane.max[lane], plane.peaks[lane].get_upper_bound());
        ranges[name].push_back(
            {plane.min[lane], max, static_cast<float>(plane.sum[lane] / layer.pixel_count)});
      }
    }
    return ranges;
  }

 private:
  /// The overall maximum would grow with the sample count, and coarsen the quantization of the common values.
  class PeakStatistics {
   public:
    void add(double peak) {
      ++count_;
      sum_ += peak;
      sum_of_squares_ += peak * peak;
    }

    float get_upper_bound() const {
      constexpr double kDeviations = 2;  // At 1, clipping costs more than the finer steps gain.
      if (count_ == 0) return 0;
      const double mean = sum_ / count_;
      return static_cast<float>(mean + kDeviations *
                                           std::sqrt(std::max(0.0, sum_of_squares_ / count_ - mean * mean)));
    }

   private:
    double count_ = 0;
    double sum_ = 0;
    double sum_of_squares_ = 0;
  };

  struct PlaneStatistics {
    float min[kBlockChannels];
    float max[kBlockChannels];
    double sum[kBlockChannels];
    PeakStatistics peaks[kBlockChannels];
  };

  struct LayerStatistics {
    int channel_count = 0;
    double pixel_count = 0;
    std::vector<PlaneStatistics> planes;
  };

  void add(PlaneStatistics& statistics, const Tensor& plane) const {
    PlaneStatistics updated = statistics;
    for (int y = plane.rect.y; y < plane.rect.bottom(); ++y) {
      const auto* const row = reinterpret_cast<const ChannelBlock*>(plane.at(0, plane.rect.x, y));
      for (int x = 0; x < plane.rect.width; ++x) {
        for (int lane = 0; lane < kBlockChannels; ++lane) {
          const float value = row[x].lanes[lane];
          updated.min[lane] = std::min(updated.min[lane], value);
          updated.max[lane] = std::max(updated.max[lane], value);
          updated.sum[lane] += mean_weight_ * value;
        }
      }
    }
    statistics = updated;
  }

  std::map<std::string, LayerStatistics> layers_;
  double mean_weight_ = 1;
};

}  // namespace snellen::detail
