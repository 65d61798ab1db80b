#include "video/frame_source.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "errors.hpp"
#include "files/input_stream.hpp"
#include "interrupt.hpp"
#include "video/ffmpeg_source.hpp"
#include "video/y4m.hpp"

namespace snellen::cli {
namespace {

class DirectorySource : public FrameSource {
 public:
  DirectorySource(const Options& options, Console& console) : options_(options), console_(console) {
    InputStream stream(options.inputs, {options.crop_directory});
    while (std::optional<Input> input = stream.get_next()) inputs_.push_back(*std::move(input));
    // frame2 precedes frame10.
    std::ranges::stable_sort(inputs_, [](const Input& a, const Input& b) {
      return strverscmp(a.path.c_str(), b.path.c_str()) < 0;
    });
  }

  Result<std::optional<Frame>> read_frame() override {
    while (next_index_ < std::ssize(inputs_) && !is_interrupt_pending()) {
      const std::int64_t index = next_index_++;
      Result<Image> image = inputs_[index].load(options_.limits);
      if (image) {
        image_ = *std::move(image);
        return std::optional(Frame{image_.view(), index, static_cast<double>(index) / get_frame_rate()});
      }
      if (inputs_[index].relative_path.empty()) return image.error();
      console_.print_error(inputs_[index].path + ": " + image.error().message);
    }
    return std::optional<Frame>();
  }

  double get_frame_rate() const override { return options_.frame_rate.value_or(kDefaultFrameRate); }

  Permissions get_permissions(PermissionResolver& resolver) const override {
    Permissions permissions;
    for (const Input& input : inputs_) permissions &= resolver.get_for_file(input.path);
    return permissions;
  }

 private:
  const Options& options_;
  Console& console_;
  std::vector<Input> inputs_;
  std::int64_t next_index_ = 0;
  Image image_;
};

class Y4mSource : public FrameSource {
 public:
  Y4mSource(std::string path, FileDescriptor file, const Options& options)
      : path_(std::move(path)), reader_(std::move(file), options.limits), frame_rate_(options.frame_rate) {}

  Result<std::optional<Frame>> read_frame() override {
    const Result<std::optional<ImageView>> image = reader_.read_frame();
    if (!image) return image.error();
    if (!*image) return std::optional<Frame>();
    const std::int64_t index = next_index_++;
    return std::optional(Frame{**image, index, static_cast<double>(index) / get_frame_rate()});
  }

  double get_frame_rate() const override {
    return frame_rate_.value_or(reader_.get_frame_rate().value_or(kDefaultFrameRate));
  }

  Permissions get_permissions(PermissionResolver& resolver) const override {
    return resolver.get_for_file(path_);
  }

 private:
  std::string path_;
  Y4mReader reader_;
  std::optional<double> frame_rate_;
  std::int64_t next_index_ = 0;
};

bool starts_with_y4m_signature(const FileDescriptor& file) {
  std::array<char, kY4mSignature.size()> start{};
  return pread(file.get(), start.data(), start.size(), 0) > 0 && std::string_view(start) == kY4mSignature;
}

}  // namespace

std::unique_ptr<FrameSource> open_frame_source(const Options& options, Console& console) {
  const std::string& path = options.inputs[0];
  if (path == "-")
    return std::make_unique<Y4mSource>("/dev/stdin", FileDescriptor(dup(STDIN_FILENO)), options);
  const std::optional<FileStatus> status = stat_file(path);
  if (!status) throw_errno(path, "open");
  if (S_ISDIR(status->st_mode)) return std::make_unique<DirectorySource>(options, console);
  if (S_ISCHR(status->st_mode)) return open_ffmpeg_source(options, /*is_camera=*/true);

  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw_errno(path, "open");
  // A pipe cannot be examined and then passed on, so it must hold Y4M.
  if (!S_ISREG(status->st_mode) || status->st_size == 0 || starts_with_y4m_signature(file)) {
    return std::make_unique<Y4mSource>(path, std::move(file), options);
  }
  return open_ffmpeg_source(options, /*is_camera=*/false);
}

}  // namespace snellen::cli
