// What `bench` and `info` report.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "options.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

struct LayerTiming {
  std::string name;
  std::string method;
  double ms = 0;  ///< For one image, summed over threads.
  double time_percent = 0;
  std::optional<double> gops;          ///< As if it were a direct convolution.
  std::optional<double> peak_percent;  ///< Of the operations actually executed.
};

struct Timing {
  /// Whether other work held the CPU for long enough to distort the times.
  bool is_busy() const { return waiting_share > 0.05; }

  Task task = Task::score;
  std::string model_name;
  std::string cpu_name;
  Size image_size;
  std::optional<std::size_t> face_count;
  double waiting_share = 0;  ///< See LoadMonitor.
  double median_ms = 0;      ///< This and the next three are for one image or frame.
  double min_ms = 0;
  double mean_ms = 0;
  double p99_ms = 0;
  std::size_t run_count = 0;
  int batch_size = 1;
  int thread_count = 1;
  Isa isa{};
  Precision precision{};
  std::vector<LayerTiming> layers;
};

struct ProgramInfo {
  Isa isa{};
  std::vector<Isa> isas;
  int thread_count = 1;
  std::vector<std::string_view> formats;
  ModelInfo model;
};

inline const char* get_kind_name(ModelKind kind) {
  return kind == ModelKind::detector ? "detector" : "face_scorer";
}

}  // namespace snellen::cli
