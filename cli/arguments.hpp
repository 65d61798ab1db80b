#pragma once

#include "commands/commands.hpp"
#include "options.hpp"
#include "output/console.hpp"

namespace snellen::cli {

/// Fills `options` and returns the command to run, or null after printing the help or the version.
/// Throws UsageError.
Command parse_arguments(int argc, const char* const* argv, Options& options, Console& console);

}  // namespace snellen::cli
