#include "threads/thread_pool.hpp"

#include <system_error>

namespace snellen::cli {

ThreadPool::ThreadPool(int thread_count) {
  threads_.reserve(thread_count);
  try {
    for (int i = 1; i < thread_count; ++i) threads_.emplace_back([this] { run_worker(); });
  } catch (const std::system_error& error) {
    join_workers();
    throw std::system_error(error.code(), "cannot start a thread; try a smaller --threads");
  }
}

void ThreadPool::run(int task_count, const Task& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  task_count_ = task_count;
  started_count_ = completed_count_ = 0;
  task_available_.notify_all();
  run_pending_tasks(lock);
  all_tasks_done_.wait(lock, [this] { return completed_count_ == task_count_; });
}

void ThreadPool::run_worker() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    task_available_.wait(lock, [this] { return stopping_ || started_count_ < task_count_; });
    run_pending_tasks(lock);
  }
}

void ThreadPool::run_pending_tasks(std::unique_lock<std::mutex>& lock) {
  while (started_count_ < task_count_) {
    const int index = started_count_++;
    lock.unlock();
    (*task_)(index);
    lock.lock();
    if (++completed_count_ == task_count_) all_tasks_done_.notify_one();
  }
}

void ThreadPool::join_workers() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  task_available_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace snellen::cli
