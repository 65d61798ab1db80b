#include "video/ffmpeg_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <format>
#include <sstream>
#include <stdexcept>

#include "errors.hpp"

namespace snellen::cli {
namespace {

constexpr std::size_t kMaxErrorLogSize = 1024;
constexpr int kMaxErrorLineCount = 2;

/// Returns an errno value, or 0.
int spawn_process(std::vector<std::string>& arguments,
                  const std::vector<FfmpegProcess::Redirection>& redirections, pid_t& process_id) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  for (const auto& [parent_descriptor, child_descriptor] : redirections) {
    posix_spawn_file_actions_adddup2(&actions, parent_descriptor, child_descriptor);
  }
  // This program ignores SIGPIPE, but ffmpeg must end when we do.
  sigset_t default_signals;
  sigemptyset(&default_signals);
  sigaddset(&default_signals, SIGPIPE);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &default_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  const int error_code = posix_spawnp(&process_id, "ffmpeg", &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error_code;
}

std::string summarize_error_log(const std::string& log) {
  std::istringstream lines(log);
  std::string summary;
  std::string line;
  for (int i = 0; i < kMaxErrorLineCount && std::getline(lines, line); ++i) {
    // The prefix is "[component @ address] ".
    const std::size_t prefix_end = line.starts_with('[') ? line.find("] ") : std::string::npos;
    summary += (i == 0 ? "" : "; ") + line.substr(prefix_end == std::string::npos ? 0 : prefix_end + 2);
  }
  return summary;
}

}  // namespace

Pipe Pipe::create() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw_errno("ffmpeg", "create a pipe");
  // Above the child's descriptors, so that one redirection cannot overwrite the source of another.
  const auto relocate = [](int end) {
    return FileDescriptor(fcntl(FileDescriptor(end).get(), F_DUPFD_CLOEXEC, 4));
  };
  Pipe result{relocate(ends[0]), relocate(ends[1])};
  if (!result.read_end || !result.write_end) throw_errno("ffmpeg", "create a pipe");
  return result;
}

FfmpegProcess::FfmpegProcess(std::vector<std::string> arguments, const std::vector<Redirection>& redirections,
                             const std::string& context) {
  arguments.insert(arguments.begin(), {"ffmpeg", "-nostdin", "-loglevel", "error"});
  Pipe log = Pipe::create();
  std::vector<Redirection> all_redirections = redirections;
  all_redirections.emplace_back(log.write_end.get(), STDERR_FILENO);
  if (const int error_code = spawn_process(arguments, all_redirections, process_id_)) {
    throw std::runtime_error(
        std::format("{}: a video other than Y4M needs ffmpeg, which {}", context,
                    error_code == ENOENT ? "is not on the PATH"
                                         : "did not start: " + std::generic_category().message(error_code)));
  }
  log_reader_ = std::jthread([this, file = std::move(log.read_end)] {
    std::ignore = file.read_chunks([this](std::string_view chunk) {
      error_log_ += chunk.substr(0, kMaxErrorLogSize - error_log_.size());
    });
  });
}

FfmpegProcess::~FfmpegProcess() {
  if (process_id_ == 0) return;
  // The whole group, in case `ffmpeg` is a wrapper script.
  kill(-process_id_, SIGKILL);
  waitpid(process_id_, nullptr, 0);
}

Status FfmpegProcess::wait_for_exit() {
  int status = 0;
  waitpid(std::exchange(process_id_, 0), &status, 0);
  log_reader_.join();
  if (!error_log_.empty()) return make_io_error("ffmpeg: " + summarize_error_log(error_log_));
  if (WIFSIGNALED(status))
    return make_io_error(std::format("ffmpeg was killed by signal {}", WTERMSIG(status)));
  if (status != 0) return make_io_error(std::format("ffmpeg exited with status {}", WEXITSTATUS(status)));
  return {};
}

}  // namespace snellen::cli
