#include "output/json.hpp"

#include <nlohmann/json.hpp>

#include "output/object_table.hpp"
#include "output/text.hpp"

namespace snellen::cli {
namespace {

using Json = nlohmann::ordered_json;

// ASCII, so that a name cannot inject terminal control sequences. A file's name need not be UTF-8, but JSON
// must.
std::string format_json_line(const Json& object) {
  return object.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

Json box_to_json(const Box& box) {
  Json array;
  for (const float value : {box.x1, box.y1, box.x2, box.y2})
    array.push_back(round_to_decimals(value, kPixelDecimals));
  return array;
}

Json value_or_null(const std::optional<double>& value) {
  return value ? Json(*value) : Json();
}

void add_object_fields(const DetectedObject& object, Json& record) {
  record["confidence"] = round_to_decimals(object.confidence, kScoreDecimals);
  record["box"] = box_to_json(object.box);
  if (object.assessment) record["quality"] = round_to_decimals(object.assessment->quality, kScoreDecimals);
  if (object.landmarks) {
    for (const Point& point : *object.landmarks) {
      record["landmarks"].push_back(
          {round_to_decimals(point.x, kPixelDecimals), round_to_decimals(point.y, kPixelDecimals)});
    }
  }
  if (object.assessment) {
    for (const auto& [name, value] : list_attributes(object.assessment->attributes)) {
      record["attributes"][name] = value_or_null(value);
    }
    record["defects"] = list_defects(object.assessment->defects);
  }
  if (!object.crop_path.empty()) record["crop"] = object.crop_path;
}

}  // namespace

std::string format_error_json(const std::string& file, const Error& error) {
  return format_json_line({{"file", file}, {"error", error.message}});
}

std::string format_score_json(const std::string& file, float score,
                              const std::optional<CropAttributes>& attributes) {
  Json record{{"file", file}, {"score", round_to_decimals(score, kScoreDecimals)}};
  if (attributes) {
    record["attributes"] = {{"yaw", round_to_decimals(attributes->yaw, kAttributeDecimals)},
                            {"pitch", round_to_decimals(attributes->pitch, kAttributeDecimals)},
                            {"occlusion", round_to_decimals(attributes->occlusion, kAttributeDecimals)}};
  }
  return format_json_line(record);
}

std::string format_filter_json(const std::string& file, std::optional<float> score, bool kept,
                               const std::string& crop_path) {
  Json record{{"file", file},
              {"score", score ? Json(round_to_decimals(*score, kScoreDecimals)) : Json()},
              {"kept", kept}};
  if (!crop_path.empty()) record["crop"] = crop_path;
  return format_json_line(record);
}

std::string format_image_json(const std::string& file, const ImageResult& result) {
  Json record{{"file", file},
              {"width", result.size.width},
              {"height", result.size.height},
              {"scales", result.scale_count},
              {"detections", Json::array()}};
  for (const DetectedObject& object : result.objects) {
    Json& detection = record["detections"].emplace_back();
    detection["label"] = object.class_name;
    add_object_fields(object, detection);
  }
  if (result.candidates_capped) record["candidates_capped"] = true;
  if (result.detections_capped) record["detections_capped"] = true;
  return format_json_line(record);
}

std::string format_track_json(const std::string& file, const TrackResult& track) {
  Json record{{"file", file},
              {"track", track.id},
              {"first_frame", track.first.index},
              {"last_frame", track.last.index},
              {"best_frame", track.best.index},
              {"first_time", round_to_decimals(track.first.seconds, kTimeDecimals)},
              {"last_time", round_to_decimals(track.last.seconds, kTimeDecimals)},
              {"best_time", round_to_decimals(track.best.seconds, kTimeDecimals)},
              {"reason", to_string(track.reason)}};
  add_object_fields(track.face, record);
  return format_json_line(record);
}

std::string format_timing_json(const Timing& timing) {
  Json object{{"median_ms", timing.median_ms},
              {"isa", to_string(timing.isa)},
              {"threads", timing.thread_count},
              {"precision", to_string(timing.precision)},
              {"batch", timing.batch_size},
              {"min_ms", timing.min_ms},
              {"runs", timing.run_count},
              {"task", get_task_name(timing.task)},
              {"model", timing.model_name},
              {"width", timing.image_size.width},
              {"height", timing.image_size.height},
              {"cpu", timing.cpu_name},
              {"busy", timing.is_busy()}};
  if (timing.face_count) object["faces"] = *timing.face_count;
  if (timing.task == Task::track) object.update({{"mean_ms", timing.mean_ms}, {"p99_ms", timing.p99_ms}});
  for (const LayerTiming& layer : timing.layers) {
    object["layers"].push_back({{"name", layer.name},
                                {"method", layer.method},
                                {"ms", layer.ms},
                                {"time_percent", layer.time_percent},
                                {"gops", value_or_null(layer.gops)},
                                {"peak_percent", value_or_null(layer.peak_percent)}});
  }
  return format_json_line(object);
}

std::string format_info_json(const ProgramInfo& info) {
  const ModelInfo& model = info.model;
  Json isas;
  for (const Isa isa : info.isas) isas.push_back(to_string(isa));
  Json properties = Json::object();
  for (const auto& [key, value] : model.properties) properties[key] = value;
  return format_json_line({{"version", kVersion},
                           {"isa", to_string(info.isa)},
                           {"isas", isas},
                           {"threads", info.thread_count},
                           {"formats", info.formats},
                           {"model",
                            {{"kind", get_kind_name(model.kind)},
                             {"name", model.name},
                             {"format_version", model.format_version},
                             {"weights", model.weights},
                             {"half", model.half},
                             {"calibrated", model.calibrated},
                             {"properties", properties}}}});
}

}  // namespace snellen::cli
