#include "drawing/annotations.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <ranges>
#include <string>

#include "drawing/primitives.hpp"
#include "output/object_table.hpp"

namespace snellen::cli {
namespace {

// Okabe and Ito's colours, which remain distinct with colour blindness. These five are light enough for black
// text.
constexpr std::array<Colour, 5> kClassColours{
    {{240, 228, 66}, {86, 180, 233}, {230, 159, 0}, {204, 121, 167}, {0, 158, 115}}};
constexpr Colour kLandmarkColour{0, 255, 128};
constexpr Colour kDefectColour{170, 20, 20};

int round_coordinate(float value) {
  return static_cast<int>(std::lround(std::clamp<float>(value, -kMaxImageSide, kMaxImageSide)));
}

/// Draws text on a filled rectangle at (x, y), moved inside the image.
void draw_label(Image& image, int x, int y, const std::string& text, int scale, Colour background,
                Colour foreground) {
  const int margin = 2 * scale;
  const auto [text_width, height] = measure_text(text, scale);
  const int width = text_width + 2 * margin;
  x = std::max(0, std::min(x, image.size().width - width));
  y = std::max(0, y);
  fill_rect(image, {x, y, width, height}, background);
  draw_text(image, x + margin, y, text, scale, foreground);
}

std::string format_caption(const DetectedObject& object, const std::string& prefix, int scale) {
  if (!object.assessment)
    return std::format("{}{} {:.2f}", prefix, object.class_name.substr(0, 40), object.confidence);
  // In a crowd, a label wider than its face would hide the next one.
  const std::string long_caption = std::format("{}quality {:.2f}", prefix, object.assessment->quality);
  const bool fits = static_cast<float>(measure_text(long_caption, scale).width) < object.box.width();
  return fits ? long_caption : std::format("{}{:.2f}", prefix, object.assessment->quality);
}

void draw_landmarks(Image& image, const Landmarks& landmarks, Rect box) {
  const int side = std::max(2, std::max(box.width, box.height) / 25);
  const float half_side = static_cast<float>(side) / 2;
  for (const Point& point : landmarks) {
    fill_rect(image,
              {round_coordinate(point.x - half_side), round_coordinate(point.y - half_side), side, side},
              kLandmarkColour);
  }
}

}  // namespace

void draw_annotation(Image& image, const DetectedObject& object, const std::string& caption_prefix) {
  // Labels keep about the same size when the image is fitted to a screen.
  const int scale = 1 + std::max(image.size().width, image.size().height) / 1000;
  const int line_height = measure_text("", scale).height;
  const Colour colour = object.assessment ? get_quality_colour(object.assessment->quality)
                                          : kClassColours[object.class_index % kClassColours.size()];
  const Rect box{round_coordinate(object.box.x1), round_coordinate(object.box.y1),
                 round_coordinate(object.box.width()), round_coordinate(object.box.height())};
  draw_outline(image, box, scale + 1, colour);
  if (object.landmarks) draw_landmarks(image, *object.landmarks, box);
  draw_label(image, box.x, box.y - line_height, format_caption(object, caption_prefix, scale), scale, colour,
             kBlack);
  if (!object.assessment) return;

  const std::vector<std::string_view> defects = list_defects(object.assessment->defects);
  int y = std::min(box.bottom(), image.size().height - line_height * static_cast<int>(defects.size()));
  for (const std::string_view defect : defects) {
    draw_label(image, box.x, y, std::string(defect), scale, kDefectColour, kWhite);
    y += line_height;
  }
}

void draw_annotations(Image& image, const std::vector<DetectedObject>& objects) {
  for (const DetectedObject& object : std::views::reverse(objects)) draw_annotation(image, object);
}

}  // namespace snellen::cli
