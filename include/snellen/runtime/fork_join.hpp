// Runs a function on the threads that a `Threads` describes.
#pragma once

#include <functional>
#include <string>

#ifdef _OPENMP
#include <omp.h>
#include <unistd.h>
#endif

#include "snellen/core/result.hpp"
#include "snellen/types/threads.hpp"

namespace snellen::detail {

inline Status check_thread_count(int count) {
  return check_range("the thread count", count, 1, Threads::kMax);
}

#ifdef _OPENMP
/// fork() copies the OpenMP runtime's record of its thread pool but not the threads, so a child of a process
/// that has started a team would wait for them forever.
inline bool owns_openmp_pool() {
  static const pid_t owner = getpid();
  return owner == getpid();
}

/// Not inlined, because Clang starts the OpenMP runtime on entering any function that holds a region.
template <class Task>
[[gnu::noinline]] void run_openmp_team(int count, const Task& task) {
#pragma omp parallel for num_threads(count) schedule(static, 1)
  for (int index = 0; index < count; ++index) task(index);
}
#endif

/// Runs task(0) to task(count - 1), and returns when all have completed.
template <class Task>
void fork_join(const Threads& threads, int count, const Task& task) {
  if (count > 1 && threads.parallel_for) {
    threads.parallel_for(count, std::cref(task));
    return;
  }
#ifdef _OPENMP
  // libgomp allocates even for a team of one, and a team inside the caller's own would oversubscribe.
  if (count > 1 && omp_in_parallel() == 0 && owns_openmp_pool()) {
    run_openmp_team(count, task);
    return;
  }
#endif
  for (int index = 0; index < count; ++index) task(index);
}

}  // namespace snellen::detail
