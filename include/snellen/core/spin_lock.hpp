// Busy-waiting, for waits of microseconds: shorter than a sleep and a wake-up.
#pragma once

#include <atomic>
#include <thread>

namespace snellen::detail {

template <class Predicate>
void spin_until(const Predicate& predicate) {
  for (int spin_count = 0; !predicate(); ++spin_count) {
    if (spin_count > 2000) std::this_thread::yield();
  }
}

class SpinLock {
 public:
  void lock() {
    spin_until([&] { return !locked_.exchange(true, std::memory_order_acquire); });
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_{false};
};

}  // namespace snellen::detail
