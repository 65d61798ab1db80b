// Measures the ranges that the fast precision needs, on a user's own images.
#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "snellen/detector.hpp"
#include "snellen/face_scorer.hpp"
#include "snellen/model_info.hpp"
#include "snellen/quantization/range_observer.hpp"

namespace snellen {

/// Add a few dozen representative images: face crops for a scorer, photos for a detector. It is not
/// thread-safe.
class Calibrator {
 public:
  /// Loads the model file at `path`. @return The calibrator, or the errors of Detector::load.
  static Result<Calibrator> load(const std::string& path) {
    const auto bytes = detail::read_file(path);
    if (!bytes) return bytes.error();
    return from_memory(bytes->data(), bytes->size());
  }

  /// As load(), from `size` bytes at `data`, which are copied.
  static Result<Calibrator> from_memory(const void* data, std::size_t size) {
    const auto info = inspect_model(data, size);
    if (!info) return info.error();
    Calibrator calibrator;
    const auto store_result = [](auto loaded, auto& destination) -> Status {
      if (!loaded) return loaded.error();
      destination = *std::move(loaded);
      return {};
    };
    const LoadOptions fp32_options{Precision::fp32};
    Status status = info->kind == ModelKind::detector
                        ? store_result(Detector::from_memory(data, size, fp32_options), calibrator.detector_)
                        : store_result(FaceScorer::from_memory(data, size, fp32_options), calibrator.scorer_);
    if (status) status = store_result(Bytes::allocate(size), calibrator.file_);
    if (!status) return status.error();
    std::copy_n(static_cast<const std::uint8_t*>(data), size, calibrator.file_.data());
    return calibrator;
  }

  /// Runs the model on `image`, and records each channel's range. A detector runs with `options`, at every
  /// scale count that it has.
  /// @return Success, or an error of Detector::detect or FaceScorer::score.
  Status add(const ImageView& image, const DetectOptions& options = {}) {
    return detail::catch_bad_alloc([&] { return observe_image(image, options); });
  }

  /// @return The model file with the recorded ranges in place of any that it had; `invalid_argument` if no
  /// image was added; or `out_of_memory`.
  Result<Bytes> finish() const {
    return detail::catch_bad_alloc([&] { return write_model(); });
  }

 private:
  Calibrator() = default;

  Status observe_image(const ImageView& image, DetectOptions options) {
    workspace_.set_profile(&observer_);
    if (scorer_) {
      const auto score = scorer_->score(image, workspace_);
      return score ? Status{} : score.error();
    }
    if (Status status = detector_->check(options); !status) return status;
    Detections found;
    for (options.scales = 3; options.scales <= 5; ++options.scales) {
      if (!detector_->check(options)) continue;
      if (Status status = detector_->detect(image, options, workspace_, found); !status) return status;
    }
    observer_.end_sample();
    return {};
  }

  Result<Bytes> write_model() const {
    if (observer_.empty()) return Error{ErrorCode::invalid_argument, "calibration needs at least one image"};
    detail::RangeObserver observer = observer_;
    if (Status status = scorer_ ? observe_extremes(observer) : Status{}; !status) return status.error();
    const auto file = detail::ModelFile::open(file_.data(), file_.size());
    if (!file) return file.error();
    return detail::write_calibrated_copy(file->get_gguf(), observer.get_ranges());
  }

  /// A scorer must also rate degraded crops, so its ranges cover flat saturated colours and noise too.
  Status observe_extremes(detail::RangeObserver& observer) const {
    constexpr Size kSize = detail::Dfqa::kInputSize;
    Workspace workspace;
    workspace.set_profile(&observer);
    observer.freeze_means();
    std::minstd_rand noise;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same file every time.
    std::vector<std::uint8_t> rgb(3 * kSize.area());
    for (unsigned colour = 0; colour <= 8; ++colour) {
      for (std::size_t i = 0; i < rgb.size(); ++i)
        rgb[i] = colour < 8 ? (colour >> i % 3) % 2 * 255 : noise() >> 15U;
      if (const auto score = scorer_->score({rgb.data(), kSize, PixelFormat::rgb}, workspace); !score)
        return score.error();
    }
    return {};
  }

  Bytes file_;
  std::optional<FaceScorer> scorer_;
  std::optional<Detector> detector_;
  Workspace workspace_;
  detail::RangeObserver observer_;
};

}  // namespace snellen
