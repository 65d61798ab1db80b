// What the libFuzzer targets share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace snellen::test {

/// libFuzzer keeps the input of a run that aborts.
inline void require(bool condition, const char* invariant) {
  if (condition) return;
  static_cast<void>(std::fprintf(stderr, "violated invariant: %s\n", invariant));
  std::abort();
}

/// Recomputes a mutated file's checksums, so that it passes them. One file in 16 is left with invalid ones.
template <class Repair>
std::size_t mutate(std::uint8_t* data, std::size_t size, std::size_t max_size, unsigned seed,
                   const Repair& repair) {
  size = LLVMFuzzerMutate(data, size, max_size);
  if (seed % 16 != 0) repair(data, size);
  return size;
}

}  // namespace snellen::test
