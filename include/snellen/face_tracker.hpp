// Tracks the faces in a video, and delivers the best aligned shot of each.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "snellen/face_finder.hpp"
#include "snellen/tracker_state.hpp"

namespace snellen {

/// It keeps no frame, owns no thread, and allocates nothing after create(). It is movable, and not
/// thread-safe.
class FaceTracker {
 public:
  /// @param finder       Supplies the models and the defect thresholds.
  /// @param memory       Null, or `memory_size` bytes at any alignment that outlive the tracker, which then
  ///                     allocates nothing at all.
  /// @param memory_size  At least get_memory_bytes().
  /// @return The tracker; an error of get_memory_bytes(); or `out_of_memory`.
  static Result<FaceTracker> create(const FaceFinder& finder, const TrackOptions& options = {},
                                    Threads threads = {}, void* memory = nullptr,
                                    std::size_t memory_size = 0) {
    const auto layout = plan_memory(finder, options, threads.count);
    if (!layout) return layout.error();
    Result<Bytes> owned_memory = memory == nullptr ? Bytes::allocate(layout->total_bytes) : Bytes();
    if (!owned_memory) return owned_memory.error();
    if (memory == nullptr) {
      memory = owned_memory->data();
    } else if (memory_size < layout->total_bytes) {
      return detail::make_error(ErrorCode::out_of_memory, {"memory_size is ", memory_size,
                                                           "; expected at least ", layout->total_bytes});
    } else {
      std::align(Bytes::kAlignment, 1, memory, memory_size);
    }
    detail::BumpAllocator allocator(static_cast<std::uint8_t*>(memory));
    auto* const storage = allocator.allocate<Storage>(1);
    const detail::WindowDetector detector = make_window_detector(finder, options);
    const detail::TrackerArrays arrays(allocator, options, detector.get_unit_side());
    const Span<std::uint8_t> scratch(static_cast<std::uint8_t*>(memory) + allocator.get_used_bytes(),
                                     layout->scratch_bytes);
    return FaceTracker(new (storage)
                           Storage{*std::move(owned_memory),
                                   {detector, finder.assessor_, options, get_confidence(finder, options),
                                    arrays, scratch, std::move(threads)}});
  }

  /// @return The memory that a tracker needs, beside its models; `invalid_argument` for an invalid option or
  /// thread count; `unsupported` if the detector has no landmarks or no object sizes; or `too_large`.
  static Result<std::size_t> get_memory_bytes(const FaceFinder& finder, const TrackOptions& options = {},
                                              int thread_count = 1) {
    const auto layout = plan_memory(finder, options, thread_count);
    if (!layout) return layout.error();
    return layout->total_bytes;
  }

  /// Processes the next frame. Its size and format may differ from the last one's.
  /// @param seconds  The frame's timestamp, from any origin. It may equal the last one.
  /// @return Success; `invalid_argument` for an invalid view, or a timestamp that is earlier than the last or
  /// not finite; `too_large` past `max_frame_side`. Such a frame is ignored, and the tracks are unchanged.
  Status update(const ImageView& frame, double seconds) {
    if (!storage_) return Error{ErrorCode::invalid_argument, "the tracker has been moved from"};
    return storage_->state.update(frame, seconds);
  }

  /// Ends every track, and delivers its shot. The next frame starts a new stream, with any timestamp.
  void flush() {
    if (storage_) storage_->state.flush();
  }

  /// @return The live tracks, in ascending id. They are valid until the next update() or flush().
  Span<const Track> get_tracks() const {
    return storage_ ? storage_->state.get_tracks() : Span<const Track>();
  }

  /// @return The shots that the last update() or flush() delivered, valid until the next. A track gives one.
  Span<const BestShot> get_shots() const {
    return storage_ ? storage_->state.get_shots() : Span<const BestShot>();
  }

  /// @return Whether the latest search found more faces than `max_tracks`.
  bool is_over_capacity() const { return storage_ && storage_->state.is_over_capacity(); }

 private:
  /// It lies at the start of the tracker's memory.
  struct Storage {
    Bytes owned_memory;
    detail::TrackerState state;
  };

  struct StorageDeleter {
    void operator()(Storage* storage) const {
      const Bytes memory = std::move(storage->owned_memory);
      storage->~Storage();
    }
  };

  struct MemoryLayout {
    std::size_t scratch_bytes;
    std::size_t total_bytes;
  };

  explicit FaceTracker(Storage* storage) : storage_(storage) {}

  static float get_confidence(const FaceFinder& finder, const TrackOptions& options) {
    return options.confidence.value_or(finder.get_runner().get_settings().confidences[finder.label_]);
  }

  static detail::WindowDetector make_window_detector(const FaceFinder& finder, const TrackOptions& options) {
    return {finder.get_runner(), get_confidence(finder, options) / 2};
  }

  /// Views whose resizing needs the most scratch memory. Planning reads no pixels.
  static std::array<ImageView, 4> make_largest_frames(int side) {
    static constexpr std::uint8_t kPixel = 0;
    const Plane plane{&kPixel};
    const ImageView yuv({side, side}, PixelFormat::i420, plane, plane, plane);
    const ImageView rgba({side, side}, PixelFormat::rgba, plane);
    return {yuv, yuv.turned(1), rgba, rgba.turned(1)};
  }

  static Result<MemoryLayout> plan_memory(const FaceFinder& finder, const TrackOptions& options,
                                          int thread_count) {
    if (Status status = options.check(); !status) return status.error();
    const detail::YoloSettings& settings = finder.get_runner().get_settings();
    if (!settings.has_landmarks || !settings.object_sizes) {
      return Error{ErrorCode::unsupported,
                   "tracking needs a detector with landmarks and object_sizes, such as ra-yolo-pico"};
    }
    const detail::WindowDetector detector = make_window_detector(finder, options);
    const std::array<ImageView, 4> frames = make_largest_frames(std::max(options.max_frame_side, 1024));
    Result<std::size_t> scratch_bytes =
        detector.get_scratch_bytes({frames.data(), frames.size()}, thread_count);
    for (const ImageView& frame : frames) {
      if (!scratch_bytes) break;
      const auto bytes = finder.assessor_.get_scratch_bytes(frame, 1);
      if (!bytes || *bytes > *scratch_bytes) scratch_bytes = bytes;
    }
    if (!scratch_bytes) return scratch_bytes.error();
    // The crops alone can exceed a 32-bit address space.
    if (const auto size = detail::to_addressable_size(2 * detail::ShotTable::get_crop_bytes(options)); !size)
      return size.error();
    detail::BumpAllocator allocator(nullptr);
    allocator.allocate<Storage>(1);
    static_cast<void>(detail::TrackerArrays(allocator, options, detector.get_unit_side()));
    return MemoryLayout{*scratch_bytes, Bytes::kAlignment + allocator.get_used_bytes() + *scratch_bytes};
  }

  std::unique_ptr<Storage, StorageDeleter> storage_;
};

}  // namespace snellen
