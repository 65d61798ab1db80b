// The integer vector operations of the image kernels, which xsimd lacks. Each gives the same bits on every
// instruction set; pixel_ops_x86.hpp documents them.
//
// A vector is one or two 128-bit lanes. AVX-512 uses AVX2's operations. An operation that takes an address
// for each lane ignores the second where there is one lane.
#pragma once

// These precede the branches, since the single header holds each file where it is first included.
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "snellen/core/compiler.hpp"
#include "snellen/core/unaligned.hpp"

namespace snellen::detail {

template <class T>
struct VectorPair {
  T first, second;
};

template <class T>
SNELLEN_INLINE void store_vector(void* destination, T vector) {
  std::memcpy(destination, &vector, sizeof vector);
}

}  // namespace snellen::detail

#ifdef __SSE2__
#include "snellen/image/kernels/pixel_ops_x86.hpp"
#else
#include "snellen/image/kernels/pixel_ops_neon.hpp"
#endif
