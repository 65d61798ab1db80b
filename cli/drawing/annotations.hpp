#pragma once

#include <string>
#include <vector>

#include "output/image_result.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

/// Draws a box with its landmarks. An assessed face has the colour of its quality, with the quality above it
/// and its defects below. Any other box shows its class and confidence. `caption_prefix` precedes that text.
void draw_annotation(Image& image, const DetectedObject& object, const std::string& caption_prefix = {});

/// The first object is drawn last, on top.
void draw_annotations(Image& image, const std::vector<DetectedObject>& objects);

}  // namespace snellen::cli
