// How a model is prepared for inference.
#pragma once

#include <optional>

#include "snellen/core/precision.hpp"
#include "snellen/simd/isa.hpp"

namespace snellen {

struct LoadOptions {
  Precision precision = kDefaultPrecision;
  std::optional<Isa> isa{};  ///< If unset, the one that SNELLEN_ISA names, or else the fastest.
};

}  // namespace snellen
