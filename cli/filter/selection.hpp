#pragma once

#include <vector>

#include "filter/entry.hpp"
#include "options.hpp"

namespace snellen::cli {

/// Sets `selected` on each entry whose score passes every rule. Ties go to the earlier entry.
void select_entries(std::vector<FilterEntry>& entries, const FilterOptions& rules);

}  // namespace snellen::cli
