// Times a workload, and each of its layers.
#pragma once

#include <functional>
#include <vector>

#include "options.hpp"
#include "output/summaries.hpp"

namespace snellen::cli {

using Workload = std::function<Status(Workspace&)>;

/// Calls `workload` once untimed, and then repeatedly for --seconds. Fills in the times of `timing` and, with
/// --layers, its layers. Throws if a call fails.
void time_workload(const Options& options, const Workload& workload, Timing& timing);

/// Returns the time of one call, in milliseconds. Throws if it fails.
double time_call(const Options& options, const Workload& workload, Workspace& workspace);

/// Fills in the statistics of `timing` from the milliseconds of each image or frame.
void summarize_times(std::vector<double> times, Timing& timing);

/// `image_count` is the number of images or frames that `profile` has seen.
std::vector<LayerTiming> summarize_layers(const Profile& profile, std::size_t image_count);

}  // namespace snellen::cli
