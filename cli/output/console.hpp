// Standard output, standard error and the progress line, which must not interleave.
#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace snellen::cli {

/// Not thread-safe.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_progress(); }

  /// Writes to standard output and flushes it, so that the reader of a pipe never waits. Throws on failure.
  void print(std::string_view text);

  /// Writes a line to standard error.
  void print_notice(std::string_view message);

  /// Writes a line to standard error, and makes the exit status a failure.
  void print_error(std::string_view message);

  /// Counts a completed file or frame, and shows the count if standard error is a terminal.
  void advance_progress();

  /// Counts from zero, for a second pass over the files.
  void reset_progress();

  std::size_t get_error_count() const { return error_count_; }
  bool is_stdout_terminal() const { return stdout_is_terminal_; }

 private:
  using Clock = std::chrono::steady_clock;

  void clear_progress();

  bool stdout_is_terminal_;
  bool stderr_is_terminal_;
  bool progress_is_visible_ = false;
  std::size_t completed_count_ = 0;
  std::size_t error_count_ = 0;
  Clock::time_point start_time_ = Clock::now();
  Clock::time_point next_progress_time_ = start_time_;
};

}  // namespace snellen::cli
