// Loads the models that the options name, or those embedded in the program. These functions throw on failure.
#pragma once

#include <string>
#include <string_view>

#include "options.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

struct ModelSource {
  std::string path;                 ///< Empty for the embedded model.
  std::string_view embedded_bytes;  ///< Not resident until it is read.
  const char* embedded_file_name;

  std::string get_display_name() const { return path.empty() ? "the shipped model" : path; }
  std::string get_file_name() const { return path.empty() ? embedded_file_name : path; }
};

ModelSource get_scorer_source(const std::string& path);

/// The model that --model names for `task`.
ModelSource get_primary_source(const Options& options, Task task);

/// The instruction set that models run on.
Isa select_isa();

ModelInfo inspect_source(const ModelSource& source);

/// From --model.
FaceScorer load_scorer(const Options& options);
Detector load_detector(const Options& options);

/// Returns the detection options, with --classes as indices of the classes of `detector`.
DetectOptions resolve_class_names(const Options& options, const Detector& detector);

/// From --model and --quality-model, with the defect thresholds.
FaceFinder load_finder(const Options& options);

/// For a video whose first frame has `frame_size`.
FaceTracker create_tracker(const Options& options, const FaceFinder& finder, Size frame_size,
                           const Threads& threads);

}  // namespace snellen::cli
