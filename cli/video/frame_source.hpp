// The frames of a video file, a stream, a camera or a directory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "files/permissions.hpp"
#include "options.hpp"
#include "output/console.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

/// For an input that does not state its own.
inline constexpr double kDefaultFrameRate = 25;

struct Frame {
  ImageView image;  ///< Valid until the next read_frame().
  std::int64_t index = 0;
  double timestamp = 0;  ///< In seconds, strictly increasing.
};

class FrameSource {
 public:
  FrameSource() = default;
  FrameSource(const FrameSource&) = delete;
  FrameSource& operator=(const FrameSource&) = delete;
  virtual ~FrameSource() = default;

  /// Returns nothing at the end of the input, or if an interrupt is pending. An error is final.
  virtual Result<std::optional<Frame>> read_frame() = 0;

  /// The nominal rate, in frames a second. Valid once a frame has been read.
  virtual double get_frame_rate() const = 0;

  /// Who can read every frame. `resolver` is for the output in question.
  virtual Permissions get_permissions(PermissionResolver& resolver) const = 0;
};

/// Opens `options.inputs[0]`, where "-" is standard input. Invalid frames of a directory are reported to
/// `console` and skipped. Throws if the input cannot be opened.
std::unique_ptr<FrameSource> open_frame_source(const Options& options, Console& console);

}  // namespace snellen::cli
