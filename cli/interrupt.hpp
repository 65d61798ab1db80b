// SIGINT, SIGTERM and SIGHUP end the program at once, except inside a critical section.
#pragma once

namespace snellen::cli {

/// Installs the handlers. A signal that the parent ignores, as nohup does, stays ignored.
void install_interrupt_handlers();

/// Whether a signal is waiting for the last InterruptGuard to be destroyed.
bool is_interrupt_pending();

/// Defers these signals for its lifetime. Guards nest, and any thread may hold one. When the last is
/// destroyed, a deferred signal ends the program with its default action.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();
};

}  // namespace snellen::cli
