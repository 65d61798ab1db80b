// The hook through which profiling and calibration see a network run.
#pragma once

#include <chrono>

#include "snellen/conv/conv.hpp"

namespace snellen::detail {

/// Is called after each operation, on the thread that ran it.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_conv(const Conv& conv, const Tensor& output, double seconds) = 0;
  virtual void on_step(const char* /*name*/, double /*seconds*/) {}
};

template <class Function>
double measure_seconds(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Runs an operation other than a convolution, and reports its time under `name`. `observer` may be null.
template <class Function>
void run_observed(Observer* observer, const char* name, const Function& function) {
  if (observer == nullptr) {
    function();
  } else {
    observer->on_step(name, measure_seconds(function));
  }
}

}  // namespace snellen::detail
