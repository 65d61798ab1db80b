// Each track's best shot so far, and the shots that are delivered.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "snellen/core/bump_allocator.hpp"
#include "snellen/core/span.hpp"
#include "snellen/track.hpp"
#include "snellen/tracking/assessment_policy.hpp"
#include "snellen/types/track_options.hpp"

namespace snellen::detail {

/// Value-initialised, unless `allocator` only measures.
template <class T>
Span<T> allocate_array(BumpAllocator& allocator, std::size_t count) {
  T* const items = allocator.allocate<T>(static_cast<std::ptrdiff_t>(count));
  if (items != nullptr) std::uninitialized_value_construct_n(items, count);
  return {items, count};
}

/// It has a slot for each track. A slot's track can end and another take its place within one update, so it
/// alternates between two crops.
class ShotTable {
 public:
  struct Slot {
    BestShot shot;
    Face latest_face;
    Assessment latest_assessment;
    bool has_shot = false;
    bool is_delivered = false;
    int crop_index = 0;
  };

  ShotTable(BumpAllocator& allocator, const TrackOptions& options)
      : options_(options),
        slots_(allocate_array<Slot>(allocator, options.max_tracks)),
        delivered_(allocate_array<BestShot>(allocator, 2 * slots_.size())),
        crops_(allocator.allocate<std::uint8_t>(static_cast<std::ptrdiff_t>(get_crop_bytes(options)))) {}

  static std::uint64_t get_crop_bytes(const TrackOptions& options) {
    return std::uint64_t{6} * options.max_tracks * options.crop_size * options.crop_size;
  }

  Slot& operator[](std::size_t index) { return slots_[index]; }
  Span<const BestShot> get_delivered() const { return {delivered_.begin(), delivered_count_}; }
  void clear_delivered() { delivered_count_ = 0; }

  void start(std::size_t index, FrameStamp stamp) {
    Slot& slot = slots_[index];
    slot.shot = {};
    slot.shot.first = slot.shot.last = stamp;
    slot.has_shot = slot.is_delivered = false;
  }

  /// Keeps the aligned pixels of `face` if it is the slot's best.
  /// @return Whether it is.
  bool offer(std::size_t index, const ImageView& frame, const Face& face, FrameStamp stamp) {
    Slot& slot = slots_[index];
    if (slot.has_shot && face.quality <= slot.shot.face.quality) return false;
    const Size size{options_.crop_size, options_.crop_size};
    const ImageBuffer crop{crops_ + (2 * index + slot.crop_index) * 3 * size.area(), size};
    if (!crop_face(frame, face, crop)) return false;
    slot.shot.face = face;
    slot.shot.crop = crop.view();
    slot.shot.best = stamp;
    slot.has_shot = true;
    return true;
  }

  /// Delivers the slot's shot if it has the target quality, or has waited long enough.
  void deliver_if_due(std::size_t index, double seconds) {
    const BestShot& shot = slots_[index].shot;
    if (options_.target_quality && shot.face.quality >= *options_.target_quality) {
      deliver(index, ShotReason::target_quality);
    } else if (options_.max_wait_seconds && seconds - shot.first.seconds >= *options_.max_wait_seconds) {
      deliver(index, ShotReason::max_wait);
    }
  }

  /// A track is delivered once, and only at `min_quality` or above.
  void deliver(std::size_t index, ShotReason reason) {
    Slot& slot = slots_[index];
    if (slot.is_delivered || !slot.has_shot || slot.shot.face.quality < options_.min_quality) return;
    slot.shot.reason = reason;
    delivered_[delivered_count_++] = slot.shot;
    slot.is_delivered = true;
    slot.crop_index = 1 - slot.crop_index;
  }

 private:
  TrackOptions options_;
  Span<Slot> slots_;
  Span<BestShot> delivered_;
  std::size_t delivered_count_ = 0;
  std::uint8_t* crops_;
};

}  // namespace snellen::detail
