// Reads a value from any address.
#pragma once

#include <cstring>

#include "snellen/core/compiler.hpp"

namespace snellen::detail {

template <class T>
SNELLEN_INLINE T load_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace snellen::detail
