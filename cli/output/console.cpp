#include "output/console.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "output/text.hpp"

namespace snellen::cli {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

Console::Console() : stdout_is_terminal_(isatty(STDOUT_FILENO)), stderr_is_terminal_(isatty(STDERR_FILENO)) {}

void Console::print(std::string_view text) {
  if (stdout_is_terminal_) clear_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void Console::print_notice(std::string_view message) {
  clear_progress();
  // NOLINTNEXTLINE(modernize-use-std-print): it would throw if standard error cannot be written.
  std::fprintf(stderr, "snellen: %s\n", escape_unprintable(message).c_str());
}

void Console::print_error(std::string_view message) {
  ++error_count_;
  print_notice(message);
}

void Console::advance_progress() {
  ++completed_count_;
  const Clock::time_point now = Clock::now();
  if (!stderr_is_terminal_ || now < next_progress_time_) return;
  next_progress_time_ = now + kProgressInterval;
  progress_is_visible_ = true;
  const double rate =
      static_cast<double>(completed_count_) / std::chrono::duration<double>(now - start_time_).count();
  // NOLINTNEXTLINE(modernize-use-std-print)
  std::fprintf(stderr, "%s%zu done, %zu failed, %.1f a second", kEraseLine, completed_count_, error_count_,
               rate);
}

void Console::reset_progress() {
  completed_count_ = 0;
  start_time_ = Clock::now();
}

void Console::clear_progress() {
  if (progress_is_visible_) std::fputs(kEraseLine, stderr);
  progress_is_visible_ = false;
}

}  // namespace snellen::cli
