#include "video/ffmpeg_source.hpp"

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interrupt.hpp"
#include "video/ffmpeg_process.hpp"
#include "video/y4m.hpp"

namespace snellen::cli {
namespace {

// Y4M has no timestamps, so a filter prints each frame's, in microseconds, to descriptor 3. It prints only
// frames that have metadata, so one entry is added first.
constexpr const char* kFilterGraph =
    R"(settb=AVTB,metadata=mode=add:key=k:value=v,metadata=mode=print:key=k:direct=1:file=pipe\\:3,)"
    "format=yuv420p|yuvj420p";

std::vector<std::string> make_decoder_arguments(const std::string& path, bool is_camera) {
  // "file:" or a leading slash keeps a name from being parsed as a protocol, and the whitelist keeps a
  // playlist from opening the network.
  std::vector<std::string> arguments{"-protocol_whitelist", "file", "-i", "file:" + path};
  if (is_camera) arguments = {"-f", "v4l2", "-i", resolve_path(path)};
  // Passthrough neither drops nor duplicates frames, so their indices are those of the file.
  arguments.insert(arguments.end(), {"-map", "0:V:0", "-vf", kFilterGraph, "-fps_mode", "passthrough",
                                     "-flush_packets", "1", "-f", "yuv4mpegpipe", "pipe:1"});
  return arguments;
}

class FfmpegSource : public FrameSource {
 public:
  FfmpegSource(const Options& options, bool is_camera, Pipe frames, Pipe timestamps)
      : options_(options),
        frames_(std::move(frames.read_end), options.limits),
        timestamps_(std::move(timestamps.read_end)),
        process_(make_decoder_arguments(options.inputs[0], is_camera),
                 {{frames.write_end.get(), STDOUT_FILENO}, {timestamps.write_end.get(), 3}},
                 options.inputs[0]) {}

  Result<std::optional<Frame>> read_frame() override {
    const Result<std::optional<ImageView>> image = frames_.read_frame();
    if (!image) return image.error();
    if (*image) {
      advance_timestamp();
      return std::optional(Frame{**image, next_index_++, timestamp_});
    }
    const Status status = is_interrupt_pending() ? Status() : process_.wait_for_exit();
    if (!status) return status.error();
    return std::optional<Frame>();
  }

  double get_frame_rate() const override {
    return options_.frame_rate.value_or(frames_.get_frame_rate().value_or(kDefaultFrameRate));
  }

  Permissions get_permissions(PermissionResolver& resolver) const override {
    return resolver.get_for_file(options_.inputs[0]);
  }

 private:
  /// Parses "frame:N pts:MICROSECONDS ...", and skips the metadata line. Empty if the frame has no timestamp.
  std::optional<std::int64_t> read_presentation_time() {
    constexpr std::size_t kMaxLineLength = 256;
    const std::string line = timestamps_.read_line(kMaxLineLength);
    timestamps_.read_line(kMaxLineLength);
    const std::size_t label = line.find("pts:");
    std::int64_t time = 0;
    if (label == std::string::npos) return std::nullopt;
    const auto parsed = std::from_chars(line.data() + label + 4, line.data() + line.size(), time);
    return parsed.ec == std::errc() ? std::optional(time) : std::nullopt;
  }

  // Where the file's clock is missing or goes backwards, as in joined recordings, the nominal rate applies.
  void advance_timestamp() {
    const std::optional<std::int64_t> time = read_presentation_time();
    const std::optional<std::int64_t> previous_time = std::exchange(last_presentation_time_, time);
    if (next_index_ == 0) return;
    const bool uses_clock = !options_.frame_rate && time && previous_time && *time > *previous_time;
    timestamp_ += uses_clock ? (static_cast<double>(*time) - static_cast<double>(*previous_time)) / 1e6
                             : 1 / get_frame_rate();
  }

  const Options& options_;
  Y4mReader frames_;
  StreamReader timestamps_;
  FfmpegProcess process_;
  std::int64_t next_index_ = 0;
  std::optional<std::int64_t> last_presentation_time_;
  double timestamp_ = 0;
};

}  // namespace

std::unique_ptr<FrameSource> open_ffmpeg_source(const Options& options, bool is_camera) {
  return std::make_unique<FfmpegSource>(options, is_camera, Pipe::create(), Pipe::create());
}

}  // namespace snellen::cli
