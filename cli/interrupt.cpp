#include "interrupt.hpp"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace snellen::cli {
namespace {

std::atomic<int> guard_count{0};
std::atomic<int> pending_signal{0};

void terminate_with_signal(int signal_number) {
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

void handle_interrupt(int signal_number) {
  pending_signal = signal_number;
  if (guard_count == 0) terminate_with_signal(signal_number);
}

}  // namespace

void install_interrupt_handlers() {
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal_number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = handle_interrupt;
    action.sa_flags = SA_RESTART;
    sigaction(signal_number, &action, nullptr);
  }
}

bool is_interrupt_pending() {
  return pending_signal != 0;
}

InterruptGuard::InterruptGuard() {
  // A handler on another thread may already have seen no guard, and be ending the process.
  if (guard_count++ == 0 && is_interrupt_pending()) terminate_with_signal(pending_signal);
}

InterruptGuard::~InterruptGuard() {
  if (--guard_count == 0 && is_interrupt_pending()) terminate_with_signal(pending_signal);
}

}  // namespace snellen::cli
