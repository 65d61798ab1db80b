// Under -ffast-math, a NaN or an infinity that the compiler can see is undefined. These are made at run time.
#pragma once

#include <cstdint>

#include "snellen/core/unaligned.hpp"

namespace snellen::test {

inline float make_opaque_float(std::uint32_t bits) {
  asm("" : "+r"(bits));
  return detail::load_unaligned<float>(&bits);
}

inline float make_nan() {
  return make_opaque_float(0x7FC00000U);
}

inline float make_infinity() {
  return make_opaque_float(0x7F800000U);
}

}  // namespace snellen::test
