#pragma once

#include <sys/types.h>

#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "files/file_descriptor.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

struct Pipe {
  /// Throws on failure.
  static Pipe create();

  FileDescriptor read_end;
  FileDescriptor write_end;
};

/// The `ffmpeg` on the PATH, as a child process with no shell. It has its own process group, so a Ctrl-C at
/// the terminal reaches only this program.
class FfmpegProcess {
 public:
  /// One of our descriptors, and its number in the child: 0, 1 or 3.
  using Redirection = std::pair<int, int>;

  /// Throws if it cannot start, with `context` before the message.
  FfmpegProcess(std::vector<std::string> arguments, const std::vector<Redirection>& redirections,
                const std::string& context);
  FfmpegProcess(const FfmpegProcess&) = delete;
  FfmpegProcess& operator=(const FfmpegProcess&) = delete;

  /// Kills it, if it is still running.
  ~FfmpegProcess();

  /// Waits for it to exit. Fails, with ffmpeg's first messages, if it logged an error or exited abnormally.
  Status wait_for_exit();

 private:
  pid_t process_id_ = 0;
  std::string error_log_;
  std::jthread log_reader_;
};

}  // namespace snellen::cli
