#pragma once

#include <optional>
#include <string>

#include "files/atomic_write.hpp"
#include "snellen/snellen.hpp"
#include "video/ffmpeg_process.hpp"

namespace snellen::cli {

/// Writes a .y4m file itself, and any other format through ffmpeg. The file appears only in finish(). The
/// methods throw on failure.
class VideoWriter {
 public:
  VideoWriter(std::string path, const Permissions& permissions);

  /// The first frame sets the video's size and `frame_rate`. A frame of another size is resized.
  void write_frame(const Image& image, double frame_rate);

  /// Call it after at least one frame. Returns the path, which is numbered if the given one exists.
  std::string finish();

 private:
  void write_bytes(std::string_view bytes);

  std::string path_;
  TemporaryFile file_;
  std::optional<FfmpegProcess> encoder_;
  FileDescriptor encoder_input_;
  std::optional<Size> size_;
};

}  // namespace snellen::cli
