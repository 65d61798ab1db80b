// The parsed command line.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "output/format.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

enum class Task { score, detect, faces, track };

inline const char* get_task_name(Task task) {
  constexpr std::array kNames{"score", "detect", "faces", "track"};
  return kNames[std::to_underlying(task)];
}

struct BenchOptions {
  std::optional<Task> task;       ///< If empty, the kind of --model decides.
  std::optional<Size> nv12_size;  ///< If set, the input is one raw NV12 frame.
  double seconds = 1;
  int batch_size = 1;
  bool layers = false;
};

struct FilterOptions {
  double min_score = 0.1;
  std::optional<int> best;
  double drop_percent = 0;
  bool detect = false;
  bool crop = false;
  bool link = false;
  bool dry_run = false;
};

struct Options {
  std::vector<std::string> inputs;
  std::string model;           ///< Empty for the embedded one.
  std::string quality_model;   ///< The scorer, where `model` is a detector.
  std::string output;          ///< --out.
  std::string draw_path;       ///< Empty to draw nothing.
  std::string crop_directory;  ///< Empty to write no crops.
  Format format = Format::table;
  int thread_count = 1;
  int quarter_turns = 0;  ///< --rotate, clockwise.
  int crop_size = kAlignedFaceSide;
  bool prints_attributes = false;
  std::vector<std::string> class_names;  ///< Empty for all classes.
  LoadOptions load;
  DecodeLimits limits;
  DetectOptions detect;
  DefectThresholds thresholds;
  BenchOptions bench;
  FilterOptions filter;
  TrackOptions track{.max_tracks = 256};
  std::optional<double> frame_rate;  ///< Overrides the timestamps of a video.
};

}  // namespace snellen::cli
