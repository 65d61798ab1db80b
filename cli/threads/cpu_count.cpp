#include "threads/cpu_count.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include "files/paths.hpp"

namespace snellen::cli {
namespace {

int count_affinity_cpus() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

/// In CPUs. Infinite where the files are missing, or hold "max" (cgroup v2) or -1 (v1).
double read_cpu_quota(const std::string& cgroup_directory) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(cgroup_directory + "/cpu.max") >> quota >> period)) {
    std::ifstream(cgroup_directory + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup_directory + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

}  // namespace

int count_available_cpus() {
  double cpu_count = count_affinity_cpus();
  std::ifstream cgroups("/proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, with no controllers for cgroup v2.
  for (std::string id, controllers, path; std::getline(cgroups, id, ':') &&
                                          std::getline(cgroups, controllers, ':') &&
                                          std::getline(cgroups, path);) {
    if (!controllers.empty() && !("," + controllers + ",").contains(",cpu,")) continue;
    const std::string mount_point = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    // The quota of each ancestor applies too. A container may see its own cgroup at the mount point.
    for (; !path.empty(); path = get_parent_path(path)) {
      cpu_count = std::min(cpu_count, read_cpu_quota(mount_point + path));
    }
  }
  return static_cast<int>(std::ceil(cpu_count));
}

}  // namespace snellen::cli
