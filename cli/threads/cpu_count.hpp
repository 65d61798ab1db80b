#pragma once

namespace snellen::cli {

/// The number of CPUs in the affinity mask or, if it is less, the cgroup's CPU quota rounded up.
int count_available_cpus();

}  // namespace snellen::cli
