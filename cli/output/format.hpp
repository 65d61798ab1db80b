#pragma once

namespace snellen::cli {

enum class Format { table, json, csv };

}  // namespace snellen::cli
