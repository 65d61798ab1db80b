// One thread's state while it runs a network: its memory, its tasks and its kernels.
#pragma once

#include <algorithm>
#include <utility>

#include "snellen/conv/run_conv.hpp"
#include "snellen/core/tiling.hpp"
#include "snellen/runtime/arena.hpp"
#include "snellen/runtime/observer.hpp"
#include "snellen/runtime/task_scheduler.hpp"

namespace snellen::detail {

/// A tensor that owns its allocation in an arena.
struct ArenaTensor : Tensor {
  Arena::Allocation allocation{nullptr, {}};

  const Tensor& view() const { return *this; }
};

/// Every thread runs the whole network function with a context of its own. All allocate in the same order,
/// between stages, and compute only inside stages. A context without memory skips the stages, and so measures
/// the memory that a run needs.
class ExecutionContext {
 public:
  struct Memory {
    std::uint8_t* shared = nullptr;
    std::uint8_t* local = nullptr;
    std::uint8_t* conv_scratch = nullptr;
  };

  ExecutionContext(const KernelTable& kernels, Memory memory, TaskScheduler scheduler = {},
                   int thread_index = 0, Observer* observer = nullptr)
      : kernels_(kernels),
        shared_arena_(memory.shared),
        local_arena_(memory.local),
        conv_scratch_(memory.conv_scratch),
        scheduler_(scheduler),
        thread_index_(thread_index),
        observer_(observer) {}

  Arena& get_shared_arena() { return shared_arena_; }
  Arena& get_local_arena() { return local_arena_; }

  /// A whole feature map, visible to all threads.
  ArenaTensor allocate_shared(Size size, int plane_count, StorageType storage) {
    return allocate_tensor(shared_arena_, size, plane_count, storage);
  }

  /// A thread-local buffer for one tile at a time. Tensor::reshape_to gives it each tile's coordinates.
  ArenaTensor allocate_local(Size size, int plane_count, StorageType storage) {
    return allocate_tensor(local_arena_, size, plane_count, storage);
  }

  /// Runs task(0) to task(task_count - 1) across the threads, and returns when all have completed.
  template <class Task>
  void run_stage(int task_count, const Task& task) {
    if (!shared_arena_.is_planning()) scheduler_.run_stage(thread_index_, task_count, task);
  }

  template <class Task>
  void run_stage(const Tiling& tiles, const Task& task) {
    run_stage(tiles.size(), [&](int index) { task(tiles[index]); });
  }

  void run_conv(const Conv& conv, const Tensor& input, const Tensor& output,
                const Tensor& coarse_addend = {}) const {
    run_conv_with(conv, output, [&](std::uint8_t* scratch) {
      detail::run_conv(conv, input, output, coarse_addend, scratch);
    });
  }

  /// For a convolution whose input is not a tensor: compute(scratch) writes `output`.
  template <class Compute>
  void run_conv_with(const Conv& conv, const Tensor& output, const Compute& compute) const {
    const auto run = [&] { compute(conv_scratch_); };
    if (observer_ == nullptr) {
      run();
    } else {
      observer_->on_conv(conv, output, measure_seconds(run));
    }
  }

  void run_max_pool(PoolKind kind, const Tensor& input, const Tensor& output) const {
    run_step("pool", [&] { kernels_.max_pool(kind, input, output); });
  }

  /// Runs `function`, which a profile lists under `name`.
  template <class Function>
  void run_step(const char* name, const Function& function) const {
    run_observed(observer_, name, function);
  }

 private:
  static ArenaTensor allocate_tensor(Arena& arena, Size size, int plane_count, StorageType storage) {
    Arena::Allocation allocation = arena.allocate(
        static_cast<std::uint64_t>(Tensor::get_dense_plane_stride(size, storage)) * plane_count);
    if (arena.is_planning()) return {{nullptr, to_rect(size), plane_count, storage}, std::move(allocation)};
    return {Tensor::make_dense(allocation.get(), to_rect(size), plane_count, storage), std::move(allocation)};
  }

  const KernelTable& kernels_;
  Arena shared_arena_;
  Arena local_arena_;
  std::uint8_t* conv_scratch_;
  TaskScheduler scheduler_;
  int thread_index_;
  Observer* observer_;
};

/// Tiles small enough for a chain of layers to stay in the L2 cache, aligned to Winograd's output tiles.
inline Tiling make_stage_tiling(const Tensor& tensor) {
  const int max_pixels = std::clamp(6144 / tensor.plane_count, 480, 1536);
  return Tiling(tensor.rect, 96, max_pixels, winograd::kTileSize).with_even_count();
}

}  // namespace snellen::detail
