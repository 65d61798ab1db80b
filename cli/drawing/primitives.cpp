#include "drawing/primitives.hpp"

#include <stb_easy_font.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "errors.hpp"

namespace snellen::cli {
namespace {

// stb_easy_font's output: a glyph is a few rectangles, each as four vertices from the top left, clockwise.
struct Vertex {
  float x, y, z;
  std::uint32_t colour;
};
using Quad = std::array<Vertex, 4>;

constexpr int kLineHeight = 10;
constexpr std::size_t kMaxQuadsPerGlyph = 16;

std::string to_ascii(const std::string& text) {
  std::string ascii;
  for (const unsigned char byte : text) {
    const bool is_continuation_byte = (byte & 0xc0) == 0x80;
    if (!is_continuation_byte) ascii += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '?';
  }
  return ascii;
}

std::uint8_t* get_pixel(Image& image, int x, int y) {
  return image.data() + y * image.stride() + 3 * x;
}

}  // namespace

Colour get_quality_colour(float quality) {
  constexpr std::array<Colour, 3> kStops{{{215, 48, 39}, {254, 224, 120}, {44, 140, 220}}};
  const float position = 2 * std::clamp(quality, 0.0F, 1.0F);
  const int stop = position < 1 ? 0 : 1;
  Colour colour{};
  for (std::size_t i = 0; i < colour.size(); ++i) {
    const int from = kStops[stop][i];
    colour[i] = static_cast<std::uint8_t>(from + (kStops[stop + 1][i] - from) * (position - stop));
  }
  return colour;
}

Image create_image(Size size, Colour colour) {
  Image image = get_or_throw(Image::allocate(size), "--draw");
  for (std::ptrdiff_t i = 0; i < size.area(); ++i) std::ranges::copy(colour, image.data() + 3 * i);
  return image;
}

Rect intersect_rects(Rect a, Rect b) {
  const int x = std::max(a.x, b.x);
  const int y = std::max(a.y, b.y);
  return {x, y, std::max(0, std::min(a.right(), b.right()) - x),
          std::max(0, std::min(a.bottom(), b.bottom()) - y)};
}

void fill_rect(Image& image, Rect rect, Colour colour, float opacity) {
  rect = intersect_rects(rect, {0, 0, image.size().width, image.size().height});
  for (int y = rect.y; y < rect.bottom(); ++y) {
    for (int x = rect.x; x < rect.right(); ++x) {
      std::uint8_t* sample = get_pixel(image, x, y);
      for (const std::uint8_t target : colour) {
        *sample = static_cast<std::uint8_t>(std::lround(*sample + (target - *sample) * opacity));
        ++sample;
      }
    }
  }
}

void draw_outline(Image& image, Rect rect, int thickness, Colour colour) {
  fill_rect(image, {rect.x, rect.y, rect.width, thickness}, colour);
  fill_rect(image, {rect.x, rect.bottom() - thickness, rect.width, thickness}, colour);
  fill_rect(image, {rect.x, rect.y, thickness, rect.height}, colour);
  fill_rect(image, {rect.right() - thickness, rect.y, thickness, rect.height}, colour);
}

void draw_image(Image& image, Rect rect, const ImageView& source) {
  throw_if_error(resize_image(source, image.buffer().region(rect)), "--draw");
}

Size measure_text(const std::string& text, int scale) {
  return {stb_easy_font_width(to_ascii(text).data()) * scale, kLineHeight * scale};
}

void draw_text(Image& image, int x, int y, const std::string& text, int scale, Colour colour) {
  std::vector<Quad> quads(text.size() * kMaxQuadsPerGlyph);
  const auto bytes = static_cast<int>(quads.size() * sizeof(Quad));
  quads.resize(stb_easy_font_print(0, 1, to_ascii(text).data(), nullptr, quads.data(), bytes));
  const auto scaled = [scale](float length) { return static_cast<int>(length) * scale; };
  for (const Quad& quad : quads) {
    const Vertex from = quad[0];
    const Vertex to = quad[2];
    fill_rect(image, {x + scaled(from.x), y + scaled(from.y), scaled(to.x - from.x), scaled(to.y - from.y)},
              colour);
  }
}

}  // namespace snellen::cli
