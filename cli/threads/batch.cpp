#include "threads/batch.hpp"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "threads/thread_pool.hpp"
#include "threads/threaded_workspace.hpp"

namespace snellen::cli {
namespace {

// How many results each worker may buffer behind a slow file. This bounds the memory.
constexpr std::size_t kReorderSlotsPerWorker = 32;

// One file that exhausts the memory must not stop the batch.
Result<Completion> process_catching_bad_alloc(const FileProcessor& process, const Input& input,
                                              Workspace& workspace) {
  try {
    return process(input, workspace);
  } catch (const std::bad_alloc&) {
    return Error{ErrorCode::out_of_memory, "out of memory"};
  }
}

class Batch {
 public:
  Batch(InputStream& inputs, int worker_count, Console& console)
      : inputs_(inputs), console_(console), reorder_buffer_(kReorderSlotsPerWorker * worker_count) {}

  void run_worker(int thread_count, const FileProcessor& process, const ErrorHandler& handle_error) {
    try {
      ThreadedWorkspace workspace(thread_count);
      while (const std::optional<Job> job = acquire_job()) {
        Result<Completion> completion = process_catching_bad_alloc(process, job->input, workspace.get());
        if (!completion) {
          completion = Completion([&handle_error, input = job->input, error = completion.error()] {
            handle_error(input, error);
          });
        }
        submit_completion(job->index, *std::move(completion));
      }
    } catch (...) {
      const std::scoped_lock lock(output_mutex_);
      if (!exception_) exception_ = std::current_exception();
      slot_available_.notify_all();
    }
  }

  void rethrow_exception() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  struct Job {
    std::size_t index;
    Input input;
  };

  std::optional<Job> acquire_job() {
    const std::scoped_lock input_lock(input_mutex_);
    if (!wait_for_slot()) return std::nullopt;
    std::optional<Input> input = inputs_.get_next();
    if (!input) return std::nullopt;
    return Job{started_count_++, *std::move(input)};
  }

  bool wait_for_slot() {
    std::unique_lock lock(output_mutex_);
    slot_available_.wait(
        lock, [this] { return exception_ || started_count_ - completed_count_ < reorder_buffer_.size(); });
    return !exception_;
  }

  void submit_completion(std::size_t index, Completion completion) {
    const std::scoped_lock lock(output_mutex_);
    get_slot(index) = std::move(completion);
    // A Completion that throws leaves its slot empty, so no later one runs.
    while (const Completion next = std::exchange(get_slot(completed_count_), nullptr)) {
      next();
      ++completed_count_;
      console_.advance_progress();
    }
    slot_available_.notify_all();
  }

  Completion& get_slot(std::size_t index) { return reorder_buffer_[index % reorder_buffer_.size()]; }

  // Two mutexes, so that results are still printed while a worker waits for a path on standard input.
  std::mutex input_mutex_;
  InputStream& inputs_;
  std::size_t started_count_ = 0;

  std::mutex output_mutex_;
  std::condition_variable slot_available_;
  Console& console_;
  std::vector<Completion> reorder_buffer_;
  std::size_t completed_count_ = 0;
  std::exception_ptr exception_;
};

}  // namespace

void run_batch(InputStream& inputs, int thread_count, int max_concurrent_files, Console& console,
               const FileProcessor& process, const ErrorHandler& handle_error) {
  const int worker_count = std::max(1, inputs.count_up_to(std::min(thread_count, max_concurrent_files)));
  Batch batch(inputs, worker_count, console);
  // The workers' thread counts differ by at most one, and sum to `thread_count`.
  ThreadPool(worker_count).run(worker_count, [&](int worker_index) {
    batch.run_worker((thread_count + worker_index) / worker_count, process, handle_error);
  });
  batch.rethrow_exception();
}

}  // namespace snellen::cli
