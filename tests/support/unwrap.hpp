// Takes the value of a Result, and aborts with the message of an error.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "snellen/core/result.hpp"

namespace snellen::test {

template <class T>
T unwrap(Result<T> result) {
  if (!result) {
    static_cast<void>(std::fputs((result.error().message + "\n").c_str(), stderr));
    std::abort();
  }
  return *std::move(result);
}

}  // namespace snellen::test
