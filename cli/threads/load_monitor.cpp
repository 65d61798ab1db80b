#include "threads/load_monitor.hpp"

#include <algorithm>
#include <fstream>

namespace snellen::cli {

double LoadMonitor::get_waiting_share() const {
  const double waiting_seconds = read_waiting_seconds() - start_waiting_seconds_;
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_time_;
  return std::clamp(waiting_seconds / elapsed.count(), 0.0, 1.0);
}

double LoadMonitor::read_waiting_seconds() {
  double running_ns = 0;
  double run_queue_ns = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running_ns >> run_queue_ns;
  return run_queue_ns / 1e9;
}

}  // namespace snellen::cli
