#include "output/object_table.hpp"

#include <format>
#include <string>

#include "output/text.hpp"

namespace snellen::cli {

Columns make_object_columns(const ObjectLayout& layout) {
  Columns columns{{"confidence", 10, 3}};
  if (layout.has_assessment) columns.push_back({"quality", 7, 3});
  for (const char* name : {"x1", "y1", "x2", "y2"}) columns.push_back({name, 5});
  if (layout.has_assessment) columns.push_back({"defects", -20});
  if (layout.has_details) {
    for (const auto& [name, value] : list_attributes({})) columns.push_back({name});
    for (const char* name : {"left_eye", "right_eye", "nose", "left_mouth", "right_mouth"}) {
      columns.insert(columns.end(), {{std::format("{}_x", name)}, {std::format("{}_y", name)}});
    }
  }
  if (layout.has_crop) columns.push_back({"crop", -24});
  return columns;
}

Row make_object_row(const ObjectLayout& layout, const DetectedObject& object) {
  Row row{round_to_decimals(object.confidence, kScoreDecimals)};
  const auto append_coordinate = [&](float value) {
    row.emplace_back(round_to_decimals(value, kPixelDecimals));
  };
  if (layout.has_assessment) row.emplace_back(round_to_decimals(object.assessment->quality, kScoreDecimals));
  for (const float value : {object.box.x1, object.box.y1, object.box.x2, object.box.y2})
    append_coordinate(value);
  if (layout.has_assessment) {
    const std::string defects = join_words(list_defects(object.assessment->defects), ",");
    row.push_back(defects.empty() ? Cell() : Cell(defects));
  }
  if (layout.has_details) {
    for (const auto& [name, value] : list_attributes(object.assessment->attributes))
      row.push_back(make_cell(value));
    if (object.landmarks) {
      for (const Point& point : *object.landmarks) {
        append_coordinate(point.x);
        append_coordinate(point.y);
      }
    } else {
      row.resize(row.size() + 2 * std::tuple_size_v<Landmarks>);
    }
  }
  if (layout.has_crop) row.emplace_back(PathCell{object.crop_path});
  return row;
}

std::array<std::pair<const char*, std::optional<double>>, 6> list_attributes(
    const FaceAttributes& attributes) {
  const auto round_value = [](std::optional<float> value) {
    return value.transform([](float number) { return round_to_decimals(number, kAttributeDecimals); });
  };
  return {{{"yaw", round_value(attributes.yaw)},
           {"pitch", round_value(attributes.pitch)},
           {"roll", round_value(attributes.roll)},
           {"occlusion", round_value(attributes.occlusion)},
           {"brightness", round_value(attributes.brightness)},
           {"sharpness", round_value(attributes.sharpness)}}};
}

std::vector<std::string_view> list_defects(const Defects& defects) {
  std::vector<std::string_view> names;
  for (const Defect defect : kAllDefects) {
    if (defects.contains(defect)) names.emplace_back(to_string(defect));
  }
  return names;
}

}  // namespace snellen::cli
