// The boxes that pass the confidence threshold, up to a cap.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <tuple>

#include "snellen/core/geometry.hpp"
#include "snellen/core/spin_lock.hpp"
#include "snellen/image/landmarks.hpp"

namespace snellen::detail {

struct Candidate {
  Box box;
  float confidence;
  int label;
  /// Orders by head, anchor, row and column, so that thread timing cannot decide a tie.
  std::int64_t tie_breaker;
  int pyramid_level = 0;
  int landmarks_index = 0;  ///< Into the CandidateList's array of landmarks, which sorting does not move.

  /// Descending confidence.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    if (a.confidence != b.confidence) return a.confidence > b.confidence;
    return std::tie(a.tie_breaker, a.pyramid_level) < std::tie(b.tie_breaker, b.pyramid_level);
  }
};

/// Keeps the `capacity` most confident candidates in the caller's arrays. add() is thread-safe.
class CandidateList {
 public:
  /// `landmarks` is null, or holds `capacity` elements as `items` does.
  CandidateList(Candidate* items, int capacity, Landmarks* landmarks = nullptr)
      : begin_(items), end_(items), capacity_end_(items + capacity), landmarks_(landmarks) {}

  /// `landmarks` holds `count` elements if the list stores landmarks.
  void add(const Candidate* items, int count, const Landmarks* landmarks = nullptr) {
    const std::scoped_lock lock(lock_);
    for (int i = 0; i < count; ++i) {
      const auto store = [&](Candidate& destination, int landmarks_index) {
        destination = items[i];
        destination.landmarks_index = landmarks_index;
        if (landmarks_ != nullptr && landmarks != nullptr) landmarks_[landmarks_index] = landmarks[i];
      };
      if (end_ != capacity_end_) {
        store(*end_, static_cast<int>(end_ - begin_));
        ++end_;
        continue;
      }
      if (!overflowed_) std::make_heap(begin_, end_);
      overflowed_ = true;
      if (items[i] < *begin_) {
        std::pop_heap(begin_, end_);
        store(end_[-1], end_[-1].landmarks_index);
        std::push_heap(begin_, end_);
      }
    }
  }

  bool has_overflowed() const { return overflowed_; }
  Candidate* begin() const { return begin_; }
  Candidate* end() const { return end_; }

 private:
  SpinLock lock_;
  Candidate* begin_;
  Candidate* end_;
  Candidate* capacity_end_;
  Landmarks* landmarks_;
  bool overflowed_ = false;
};

}  // namespace snellen::detail
