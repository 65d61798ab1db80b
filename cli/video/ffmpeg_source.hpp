#pragma once

#include <memory>

#include "options.hpp"
#include "video/frame_source.hpp"

namespace snellen::cli {

/// Decodes `options.inputs[0]`, a video file or a V4L2 camera, with ffmpeg. Throws if ffmpeg cannot start.
std::unique_ptr<FrameSource> open_ffmpeg_source(const Options& options, bool is_camera);

}  // namespace snellen::cli
