// Every JSON line that the program prints. They are together because the JSON library is slow to compile.
#pragma once

#include <optional>
#include <string>

#include "output/image_result.hpp"
#include "output/summaries.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

std::string format_error_json(const std::string& file, const Error& error);
std::string format_score_json(const std::string& file, float score,
                              const std::optional<CropAttributes>& attributes);
std::string format_filter_json(const std::string& file, std::optional<float> score, bool kept,
                               const std::string& crop_path);
std::string format_image_json(const std::string& file, const ImageResult& result);
std::string format_track_json(const std::string& file, const TrackResult& track);
std::string format_timing_json(const Timing& timing);
std::string format_info_json(const ProgramInfo& info);

}  // namespace snellen::cli
