// Selects the kernel table for this CPU.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "snellen/core/result.hpp"
#include "snellen/kernels/kernel_table.hpp"
#include "snellen/kernels/make_kernel_table.hpp"
#include "snellen/simd/native.hpp"

namespace snellen {
namespace detail {

#ifdef SNELLEN_DISPATCH
// The CMake target compiles src/kernels.cpp once for each of these.
#define SNELLEN_ROW(name, flags, check) extern const KernelTable kernel_table_##name;
SNELLEN_TARGET_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
#define SNELLEN_ROW(name, flags, check) &kernel_table_##name,
inline constexpr std::array kBuiltKernelTables{SNELLEN_TARGET_ISAS(SNELLEN_ROW)};
#undef SNELLEN_ROW
#else
inline constexpr std::array kBuiltKernelTables{&kKernelTable<simd::Native>};
#endif

inline Result<const KernelTable*> find_kernel_table(const std::string& isa_name) {
  std::string available;
  for (const KernelTable* table : kBuiltKernelTables) {
    if (!cpu_supports(table->isa)) continue;
    if (isa_name == to_string(table->isa)) return table;
    available += std::string(" ") + to_string(table->isa);
  }
  const auto* const known = std::find(kIsaNames.begin(), kIsaNames.end(), isa_name);
  if (known == kIsaNames.end()) {
    return make_error(ErrorCode::invalid_argument,
                      {"SNELLEN_ISA is ", isa_name, "; expected one of:", available});
  }
  const bool supported = cpu_supports(static_cast<Isa>(known - kIsaNames.begin()));
  return make_error(
      ErrorCode::unsupported,
      {"instruction set ", isa_name, supported ? " is not in this build" : " is not supported by this CPU",
       "; available:", available});
}

/// The table of `requested`, or else of the instruction set that SNELLEN_ISA names, or else the fastest.
inline Result<const KernelTable*> select_kernel_table(std::optional<Isa> requested) {
  if (requested) return find_kernel_table(to_string(*requested));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never sets the environment.
  const char* const isa_name = std::getenv("SNELLEN_ISA");
  if (isa_name != nullptr && *isa_name != '\0') return find_kernel_table(isa_name);
  Isa fastest = kBuiltKernelTables.front()->isa;
  for (const KernelTable* table : kBuiltKernelTables) {
    if (cpu_supports(table->isa)) fastest = table->isa;
  }
  return find_kernel_table(to_string(fastest));
}

}  // namespace detail

/// @return The instruction sets that this build contains and this CPU supports, slowest first.
inline std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const detail::KernelTable* table : detail::kBuiltKernelTables) {
    if (detail::cpu_supports(table->isa)) isas.push_back(table->isa);
  }
  return isas;
}

/// @return The instruction set that a model uses unless LoadOptions::isa is set; `invalid_argument` if
/// SNELLEN_ISA
///         is not the name of one; `unsupported` if this build or this CPU lacks it.
inline Result<Isa> default_isa() {
  const auto table = detail::select_kernel_table(std::nullopt);
  if (!table) return table.error();
  return (*table)->isa;
}

}  // namespace snellen
