#pragma once

#include "snellen/snellen.hpp"
#include "threads/thread_pool.hpp"

namespace snellen::cli {

/// A Workspace with its own thread pool. It processes one image at a time.
class ThreadedWorkspace {
 public:
  explicit ThreadedWorkspace(int thread_count)
      : pool_(thread_count),
        workspace_(Threads{thread_count, [this](int task_count, const ThreadPool::Task& task) {
                             pool_.run(task_count, task);
                           }}) {}

  Workspace& get() { return workspace_; }

 private:
  ThreadPool pool_;
  Workspace workspace_;
};

}  // namespace snellen::cli
