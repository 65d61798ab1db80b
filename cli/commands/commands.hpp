// Each command throws on a fatal error. An error in one file is reported to the console, and is not fatal.
#pragma once

#include "options.hpp"
#include "output/console.hpp"

namespace snellen::cli {

using Command = void (*)(const Options&, Console&);

void run_score(const Options& options, Console& console);
void run_detect(const Options& options, Console& console);
void run_faces(const Options& options, Console& console);
void run_track(const Options& options, Console& console);
void run_filter(const Options& options, Console& console);
void run_bench(const Options& options, Console& console);
void run_calibrate(const Options& options, Console& console);
void run_info(const Options& options, Console& console);

}  // namespace snellen::cli
