// Where threads come from: OpenMP, or the caller.
#pragma once

#include <functional>

namespace snellen {

/// Runs task(0) to task(count - 1) and returns when all have completed. They may run in any order, and need
/// not run concurrently. It is called once for each run of a network, or once for a batch.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& task)>;

struct Threads {
  static constexpr int kMax = 256;

  int count = 1;               ///< From 1 to kMax.
  ParallelFor parallel_for{};  ///< If empty, OpenMP; without OpenMP, the calling thread alone.
};

}  // namespace snellen
