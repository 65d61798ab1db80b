// The table and CSV cells of a detected object.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "output/image_result.hpp"
#include "output/table.hpp"

namespace snellen::cli {

/// Which groups of columns follow the confidence and the box.
struct ObjectLayout {
  bool has_assessment = false;  ///< Quality and defects.
  bool has_details = false;     ///< Attributes and landmarks, which are too wide for a text table.
  bool has_crop = false;
};

Columns make_object_columns(const ObjectLayout& layout);
Row make_object_row(const ObjectLayout& layout, const DetectedObject& object);

/// Each attribute with its name, rounded for output. A value is empty if the models cannot give it.
std::array<std::pair<const char*, std::optional<double>>, 6> list_attributes(
    const FaceAttributes& attributes);

std::vector<std::string_view> list_defects(const Defects& defects);

}  // namespace snellen::cli
