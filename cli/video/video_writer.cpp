#include "video/video_writer.hpp"

#include <strings.h>

#include <filesystem>
#include <format>
#include <utility>
#include <vector>

#include "errors.hpp"
#include "video/y4m.hpp"

namespace snellen::cli {
namespace {

std::string get_video_extension(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  if (extension.size() > 1) return extension;
  throw UsageError(std::format("--draw {} has no extension; expected a file name such as tracks.mp4", path));
}

}  // namespace

// ffmpeg selects the format by the extension, so the temporary file has the same one.
VideoWriter::VideoWriter(std::string path, const Permissions& permissions)
    : path_(std::move(path)), file_(path_, get_video_extension(path_)) {
  create_directory(get_parent_path(path_));
  file_.create(permissions);
  if (strcasecmp(get_video_extension(path_).c_str(), ".y4m") == 0) return;
  Pipe input = Pipe::create();
  // 4:2:0, which every player reads, needs even sides.
  encoder_.emplace(
      std::vector<std::string>{"-f", "yuv4mpegpipe", "-i", "pipe:0", "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2",
                               "-pix_fmt", "yuv420p", "-y", "file:" + file_.get_path()},
      std::vector<FfmpegProcess::Redirection>{{input.read_end.get(), STDIN_FILENO}}, path_);
  encoder_input_ = std::move(input.write_end);
}

void VideoWriter::write_frame(const Image& image, double frame_rate) {
  if (!size_) {
    size_ = image.size();
    write_bytes(encode_y4m_header(*size_, frame_rate));
  }
  if (image.size() == size_) return write_bytes(encode_y4m_frame(image));
  write_bytes(encode_y4m_frame(get_or_throw(resize_image(image, *size_), path_)));
}

void VideoWriter::write_bytes(std::string_view bytes) {
  if (!encoder_) return file_.write(bytes);
  if (encoder_input_.write_all(bytes)) return;
  encoder_input_.close();
  throw_if_error(encoder_->wait_for_exit(), path_);
  throw std::runtime_error(path_ + ": ffmpeg exited before the last frame");
}

std::string VideoWriter::finish() {
  encoder_input_.close();
  if (encoder_) throw_if_error(encoder_->wait_for_exit(), path_);
  int last_number = 1;
  return file_.publish_with_unique_name(last_number);
}

}  // namespace snellen::cli
