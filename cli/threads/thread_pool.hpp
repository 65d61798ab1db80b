// Threads that sleep while there is no work, where OpenMP's would spin.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace snellen::cli {

class ThreadPool {
 public:
  using Task = std::function<void(int)>;

  /// `thread_count` includes the thread that will call run().
  explicit ThreadPool(int thread_count);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { join_workers(); }

  /// Runs task(0) to task(task_count - 1), which must not throw, and returns when all have completed.
  void run(int task_count, const Task& task);

 private:
  void run_worker();
  void run_pending_tasks(std::unique_lock<std::mutex>& lock);
  void join_workers();

  std::mutex mutex_;
  std::condition_variable task_available_;
  std::condition_variable all_tasks_done_;
  const Task* task_ = nullptr;
  int task_count_ = 0;
  int started_count_ = 0;
  int completed_count_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace snellen::cli
