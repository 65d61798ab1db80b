// Drawing primitives for boxes, labels and contact sheets. Everything is clipped to the image.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "snellen/snellen.hpp"

namespace snellen::cli {

using Colour = std::array<std::uint8_t, 3>;

inline constexpr Colour kBlack{0, 0, 0};
inline constexpr Colour kWhite{255, 255, 255};

/// Red at 0, through yellow, to blue at 1. Red and blue remain distinct with colour blindness.
Colour get_quality_colour(float quality);

/// Throws if memory runs out.
Image create_image(Size size, Colour colour);

/// Empty, with a width or height of 0, if they do not overlap.
Rect intersect_rects(Rect a, Rect b);

void fill_rect(Image& image, Rect rect, Colour colour, float opacity = 1);
void draw_outline(Image& image, Rect rect, int thickness, Colour colour);

/// Resizes `source` to `rect`, which must lie within the image.
void draw_image(Image& image, Rect rect, const ImageView& source);

/// The font has only ASCII; other characters are drawn as question marks.
Size measure_text(const std::string& text, int scale);
void draw_text(Image& image, int x, int y, const std::string& text, int scale, Colour colour);

}  // namespace snellen::cli
