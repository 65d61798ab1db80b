// Measures the memory that a network function needs, and runs it in that memory on several threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "snellen/runtime/execution_context.hpp"
#include "snellen/runtime/fork_join.hpp"

namespace snellen::detail {

/// Memory is planned in 64 bits, so that a 32-bit CPU refuses what it cannot address.
inline Result<std::size_t> to_addressable_size(std::uint64_t bytes) {
  if (bytes <= PTRDIFF_MAX) return static_cast<std::size_t>(bytes);
  return make_error(ErrorCode::too_large,
                    {"the call needs ", bytes, " bytes, more than this CPU can address"});
}

/// The memory layout of one run: the scheduler's counters, the shared arena, then each thread's local arena
/// and convolution scratch.
struct MemoryPlan {
  const KernelTable* kernels = nullptr;
  std::uint64_t shared_bytes = 0;
  std::uint64_t local_bytes = 0;
  std::size_t conv_scratch_bytes = 0;

  /// Calls forward(context) with its stages skipped, which takes microseconds.
  template <class Forward>
  static Result<MemoryPlan> measure(const KernelTable& kernels, std::size_t conv_scratch_bytes,
                                    const Forward& forward) {
    ExecutionContext context(kernels, {});
    forward(context);
    const Arena& shared = context.get_shared_arena();
    const Arena& local = context.get_local_arena();
    if (shared.has_overflowed() || local.has_overflowed()) {
      return make_error(ErrorCode::too_large,
                        {"the network holds more than ", Arena::kMaxLiveAllocations, " tensors at once"});
    }
    return MemoryPlan{&kernels, shared.get_peak_bytes(), local.get_peak_bytes(), conv_scratch_bytes};
  }

  /// A plan that serves both runs. `other` is of the same network.
  MemoryPlan merge_with(const MemoryPlan& other) const {
    return {other.kernels, std::max(shared_bytes, other.shared_bytes),
            std::max(local_bytes, other.local_bytes), other.conv_scratch_bytes};
  }

  std::uint64_t get_total_bytes(int thread_count) const {
    return get_thread_offset(thread_count, thread_count);
  }

  /// Calls forward(context) on each thread. `memory` is 64-byte aligned, and holds get_total_bytes().
  template <class Forward>
  void run(std::uint8_t* memory, const Threads& threads, Observer* observer, const Forward& forward) const {
    const TaskScheduler scheduler(memory, threads.count);
    std::uint8_t* const shared = memory + TaskScheduler::get_required_bytes(threads.count);
    fork_join(threads, threads.count, [&](int thread_index) {
      std::uint8_t* const local = memory + get_thread_offset(thread_index, threads.count);
      ExecutionContext context(*kernels, {shared, local, local + local_bytes}, scheduler, thread_index,
                               observer);
      forward(context);
    });
  }

 private:
  std::uint64_t get_thread_offset(int thread_index, int thread_count) const {
    return TaskScheduler::get_required_bytes(thread_count) + shared_bytes +
           (local_bytes + conv_scratch_bytes) * static_cast<std::size_t>(thread_index);
  }
};

}  // namespace snellen::detail
