// XXH3 digests of file contents. They are stored, so the algorithm must not change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "snellen/snellen.hpp"

namespace snellen::cli {

using Digest = std::uint64_t;

Digest compute_digest(std::string_view bytes);

/// Fails unless `path` is a readable regular file.
Result<Digest> compute_file_digest(const std::string& path);

}  // namespace snellen::cli
