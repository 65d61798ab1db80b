// Selects the image kernels for this CPU.
#pragma once

#include <array>
#include <cstdlib>
#include <cstring>

#include "snellen/image/kernels/kernel_table.hpp"
#include "snellen/image/kernels/make_kernel_table.hpp"
#include "snellen/simd/native.hpp"

namespace snellen::detail {

#ifdef SNELLEN_DISPATCH
// The CMake target compiles src/kernels.cpp once for each of these.
#define SNELLEN_ROW(name, ...) extern const ImageKernelTable image_kernel_table_##name;
SNELLEN_TARGET_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
#define SNELLEN_ROW(name, ...) &image_kernel_table_##name,
inline constexpr std::array kBuiltImageKernelTables{SNELLEN_TARGET_ISAS(SNELLEN_ROW)};
#undef SNELLEN_ROW
#else
inline constexpr std::array kBuiltImageKernelTables{&kImageKernelTable<simd::Native>};
#endif

/// The table that SNELLEN_ISA names at the first call, or else the fastest. All give the same pixels, so the
/// choice need not follow a model's instruction set.
inline const ImageKernelTable& get_image_kernels() {
  static const ImageKernelTable* const selected = [] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never sets the environment.
    const char* const isa_name = std::getenv("SNELLEN_ISA");
    const ImageKernelTable* fastest = kBuiltImageKernelTables.front();
    for (const ImageKernelTable* table : kBuiltImageKernelTables) {
      if (!cpu_supports(table->isa)) continue;
      if (isa_name != nullptr && std::strcmp(isa_name, to_string(table->isa)) == 0) return table;
      fastest = table;
    }
    return fastest;
  }();
  return *selected;
}

/// As get_image_kernels(), but perhaps without the warp's kernels, so that a header-only program that aligns
/// no face does not contain them.
inline const ImageKernelTable& get_resize_kernels() {
#ifdef SNELLEN_DISPATCH
  return get_image_kernels();
#else
  return kImageKernelTable<simd::Native, false>;
#endif
}

}  // namespace snellen::detail
