// Distributes the tasks of each stage of one inference between threads, by work stealing.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>

#include "snellen/core/spin_lock.hpp"

namespace snellen::detail {

/// Every thread passes through every stage, and claims the tasks that are unclaimed. A stage completes when
/// its tasks have, not when all threads have arrived, so a thread that starts late blocks no other.
class TaskScheduler {
 public:
  static std::size_t get_required_bytes(int thread_count) {
    return sizeof(Counter) * static_cast<std::size_t>(thread_count + 1);
  }

  /// For one thread, which needs no memory.
  TaskScheduler() = default;

  /// Initialises get_required_bytes(thread_count) of `memory`. Each thread then uses its own copy of this
  /// object.
  TaskScheduler(std::uint8_t* memory, int thread_count)
      : counters_(reinterpret_cast<Counter*>(memory)), thread_count_(thread_count) {
    for (int index = 0; index <= thread_count; ++index) new (counters_ + index) Counter;
  }

  /// A thread starts on its own contiguous range of tasks, whose data its cache holds from the previous
  /// stage, and then steals from the other threads' ranges.
  template <class Task>
  void run_stage(int thread_index, int task_count, const Task& task) {
    if (thread_count_ == 1) {
      for (int index = 0; index < task_count; ++index) task(index);
      return;
    }
    std::atomic<int>& completed_count = counters_[thread_count_].value;
    for (int iteration = 0; iteration < thread_count_; ++iteration) {
      const int owner = (thread_index + iteration) % thread_count_;
      const int begin = first_task_ + static_cast<int>(std::int64_t{task_count} * owner / thread_count_);
      const int end = first_task_ + static_cast<int>(std::int64_t{task_count} * (owner + 1) / thread_count_);
      std::atomic<int>& next_task = counters_[owner].value;
      for (int expected = next_task.load(); std::max(expected, begin) < end;) {
        const int claimed = std::max(expected, begin);
        if (!next_task.compare_exchange_weak(expected, claimed + 1)) continue;
        task(claimed - first_task_);
        ++completed_count;
      }
    }
    first_task_ += task_count;
    spin_until([&] { return completed_count.load() >= first_task_; });
  }

 private:
  /// Tasks are numbered consecutively across stages, so a counter is never reset.
  struct alignas(64) Counter {
    std::atomic<int> value{0};
  };

  Counter* counters_ = nullptr;  ///< The next task of each thread's range, then the count of completed tasks.
  int thread_count_ = 1;
  int first_task_ = 0;  ///< Of the current stage.
};

}  // namespace snellen::detail
