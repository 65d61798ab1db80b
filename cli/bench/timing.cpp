#include "bench/timing.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

#include "errors.hpp"
#include "threads/load_monitor.hpp"
#include "threads/threaded_workspace.hpp"

namespace snellen::cli {
namespace {

/// Returns the milliseconds for one image in each run.
std::vector<double> time_runs(const Options& options, const Workload& workload, Workspace& workspace) {
  constexpr std::size_t kMinRunCount = 3;
  std::vector<double> times;
  for (double total = 0; times.size() < kMinRunCount || total < 1000 * options.bench.seconds;) {
    const double time = time_call(options, workload, workspace);
    times.push_back(time / options.bench.batch_size);
    total += time;
  }
  return times;
}

}  // namespace

double time_call(const Options& options, const Workload& workload, Workspace& workspace) {
  const auto start = std::chrono::steady_clock::now();
  const Status status = workload(workspace);
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  throw_if_error(status, options.inputs[0]);
  return elapsed.count();
}

void time_workload(const Options& options, const Workload& workload, Timing& timing) {
  ThreadedWorkspace workspace(options.thread_count);
  // The first call allocates and faults in the scratch memory.
  time_call(options, workload, workspace.get());
  const LoadMonitor load;
  summarize_times(time_runs(options, workload, workspace.get()), timing);
  timing.waiting_share = load.get_waiting_share();
  if (!options.bench.layers) return;

  // In separate runs, so that reading the clock for each layer does not inflate the total.
  Profile profile;
  workspace.get().set_profile(&profile);
  const std::size_t run_count = time_runs(options, workload, workspace.get()).size();
  timing.layers = summarize_layers(profile, run_count * options.bench.batch_size);
}

void summarize_times(std::vector<double> times, Timing& timing) {
  std::ranges::sort(times);
  timing.run_count = times.size();
  timing.min_ms = times.front();
  timing.median_ms = times[times.size() / 2];
  timing.mean_ms = std::ranges::fold_left(times, 0.0, std::plus()) / static_cast<double>(times.size());
  timing.p99_ms = times[(99 * times.size() - 1) / 100];  // By nearest rank.
}

std::vector<LayerTiming> summarize_layers(const Profile& profile, std::size_t image_count) {
  const std::vector<LayerTime> layers = profile.layers();
  double total_seconds = 0;
  for (const LayerTime& layer : layers) total_seconds += layer.seconds;
  std::vector<LayerTiming> timings;
  for (const LayerTime& layer : layers) {
    LayerTiming timing{.name = layer.name,
                       .method = layer.method,
                       .ms = 1000 * layer.seconds / static_cast<double>(image_count),
                       .time_percent = 100 * layer.seconds / total_seconds,
                       .gops = {},
                       .peak_percent = {}};
    if (layer.peak > 0 && layer.seconds > 0) {
      timing.gops = layer.operations / layer.seconds / 1e9;
      timing.peak_percent = 100 * layer.executed / layer.seconds / layer.peak;
    }
    timings.push_back(timing);
  }
  return timings;
}

}  // namespace snellen::cli
