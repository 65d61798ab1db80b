#pragma once

#include <chrono>

namespace snellen::cli {

/// Measures how long the calling thread waits for a CPU that other work holds.
class LoadMonitor {
 public:
  /// The share of the time since construction, from 0 to 1. It is 0 where the kernel does not report it.
  double get_waiting_share() const;

 private:
  static double read_waiting_seconds();

  std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
  double start_waiting_seconds_ = read_waiting_seconds();
};

}  // namespace snellen::cli
