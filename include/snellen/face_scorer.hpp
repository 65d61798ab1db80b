// Scores the quality of face crops.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string>
#include <utility>

#include "snellen/core/file.hpp"
#include "snellen/image/view.hpp"
#include "snellen/nets/dfqa.hpp"
#include "snellen/nets/network.hpp"
#include "snellen/workspace.hpp"

namespace snellen {

namespace detail {
class FaceAssessor;
}

/// Immutable once loaded, so any number of threads may share one.
class FaceScorer {
 public:
  /// Loads the model file at `path`, and packs its weights as `options` say.
  /// @return The scorer; `io` if the file cannot be read; otherwise the errors of from_memory().
  static Result<FaceScorer> load(const std::string& path, const LoadOptions& options = {}) {
    const auto bytes = detail::read_file(path);
    if (!bytes) return bytes.error();
    return from_memory(bytes->data(), bytes->size(), options);
  }

  /// Loads a model file's `size` bytes at `data`, which are not needed afterwards.
  /// @return The scorer; `bad_model`; `unsupported` if the CPU, the build or the model lacks what `options`
  /// request; or `out_of_memory`.
  static Result<FaceScorer> from_memory(const void* data, std::size_t size, const LoadOptions& options = {}) {
    auto network = detail::catch_bad_alloc([&] { return Network::load(data, size, options); });
    if (!network) return network.error();
    return FaceScorer(*std::move(network));
  }

  /// @return The instruction set and the precision that the model was loaded for.
  Isa isa() const { return network_->kernels->isa; }
  Precision precision() const { return network_->precision; }
  /// @return Whether map() gives yaw, pitch and occlusion.
  bool has_attributes() const { return network_->net.has_attributes(); }

  /// Scores one face.
  /// @param face       A crop of any size. For a rectangle of a larger image, pass image.region(rect).
  /// @param workspace  Supplies scratch memory and threads.
  /// @return The quality, from 0 (worst) to 1; `invalid_argument` for an invalid view or thread count, or a
  /// workspace in use; `bad_model` if the activations overflow; or `out_of_memory`.
  Result<float> score(const ImageView& face, Workspace& workspace) const {
    const auto result = map(face, workspace);
    if (!result) return result.error();
    return result->score;
  }

  /// As above, with a temporary workspace.
  Result<float> score(const ImageView& face) const {
    Workspace workspace;
    return score(face, workspace);
  }

  /// As score(), with the map whose mean is the score, and the attributes.
  Result<QualityMap> map(const ImageView& face, Workspace& workspace) const {
    const auto plan = plan_memory(face);
    const auto size = plan ? get_workspace_bytes(*plan, workspace.threads().count) : plan.error();
    if (!size) return size.error();
    const auto lease = workspace.acquire_memory(*size);
    if (!lease) return lease.error();
    const QualityMap result =
        run_network(*plan, face, lease->get(), workspace.threads(), workspace.get_observer());
    if (result.score == detail::Dfqa::kOverflowScore) return make_overflow_error();
    return result;
  }

  /// Scores `count` faces into `scores`. Each thread takes whole faces, which is faster than splitting each.
  /// @return Success, or the errors of the single-face call. The message gives the index of an invalid view.
  Status score(const ImageView* faces, std::size_t count, float* scores, Workspace& workspace) const {
    return score_batch(faces, count, scores, nullptr, workspace);
  }

  /// As the batch form of score(), with each face's map and attributes.
  Status map(const ImageView* faces, std::size_t count, QualityMap* maps, Workspace& workspace) const {
    return score_batch(faces, count, nullptr, maps, workspace);
  }

  /// @return The size of buffer that a Workspace needs to score `face` on `thread_count` threads, or the
  /// error that score() would give. A batch needs the largest size for one thread, times the thread count.
  Result<std::size_t> scratch_bytes(const ImageView& face, int thread_count = 1) const {
    const auto plan = plan_memory(face);
    return plan ? get_workspace_bytes(*plan, thread_count) : plan.error();
  }

 private:
  using Network = detail::Network<detail::Dfqa>;

  explicit FaceScorer(detail::SharedImmutable<Network> network) : network_(std::move(network)) {}

  friend class detail::FaceAssessor;

  /// Writes whichever of `scores` and `maps` is not null.
  Status score_batch(const ImageView* faces, std::size_t count, float* scores, QualityMap* maps,
                     Workspace& workspace) const {
    if (count > 0 && (faces == nullptr || (scores == nullptr && maps == nullptr)))
      return Error{ErrorCode::invalid_argument, "`faces` or the output array is null"};
    detail::MemoryPlan merged;
    for (std::size_t index = 0; index < count; ++index) {
      const auto plan = plan_memory(faces[index]);
      if (!plan) return detail::make_error(plan.error().code, {"face ", index, ": ", plan.error().message});
      merged = merged.merge_with(*plan);
    }
    return run_batch(
        count, merged.get_total_bytes(1), workspace, [&](std::size_t index, std::uint8_t* memory) {
          const QualityMap result = run_network(merged, faces[index], memory, {}, workspace.get_observer());
          if (scores != nullptr) scores[index] = result.score;
          if (maps != nullptr) maps[index] = result;
          return result.score;
        });
  }

  static Result<std::size_t> get_batch_bytes(std::uint64_t bytes_per_task, std::size_t thread_count) {
    return detail::to_addressable_size((bytes_per_task + Bytes::kAlignment) * thread_count);
  }

  /// Calls task(index, memory), which returns a score, for each index under `count`. Each thread has
  /// `bytes_per_task` bytes, a multiple of 64.
  template <class Task>
  static Status run_batch(std::size_t count, std::uint64_t bytes_per_task, Workspace& workspace,
                          const Task& task) {
    const Threads& threads = workspace.threads();
    if (Status status = detail::check_thread_count(threads.count); !status || count == 0) return status;
    const std::size_t thread_count = std::min(count, static_cast<std::size_t>(threads.count));
    const auto size = get_batch_bytes(bytes_per_task, thread_count);
    const auto lease = size ? workspace.acquire_memory(*size) : size.error();
    if (!lease) return lease.error();
    std::atomic<std::size_t> next_index{0};
    std::atomic<bool> overflowed{false};
    detail::fork_join(threads, static_cast<int>(thread_count), [&](int thread_index) {
      for (std::size_t index = next_index++; index < count; index = next_index++) {
        if (task(index, lease->get() + bytes_per_task * thread_index) == detail::Dfqa::kOverflowScore)
          overflowed = true;
      }
    });
    return overflowed ? make_overflow_error() : Status{};
  }

  static Error make_overflow_error() {
    return detail::make_model_error({"the model's activations overflow on this face"});
  }

  static Result<std::size_t> get_workspace_bytes(const detail::MemoryPlan& plan, int thread_count) {
    if (Status status = detail::check_thread_count(thread_count); !status) return status.error();
    return detail::to_addressable_size(plan.get_total_bytes(thread_count) + Bytes::kAlignment);
  }

  Result<detail::MemoryPlan> plan_memory(const ImageView& face) const {
    if (Status status = face.check(); !status) return status.error();
    QualityMap unused;
    return network_->plan_memory(
        [&](detail::ExecutionContext& context) { network_->net.forward(context, face, unused); });
  }

  QualityMap run_network(const detail::MemoryPlan& plan, const ImageView& face, std::uint8_t* memory,
                         const Threads& threads, detail::Observer* observer) const {
    QualityMap result;
    plan.run(memory, threads, observer,
             [&](detail::ExecutionContext& context) { network_->net.forward(context, face, result); });
    return result;
  }

  detail::SharedImmutable<Network> network_;
};

}  // namespace snellen
