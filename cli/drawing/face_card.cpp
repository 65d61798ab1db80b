#include "drawing/face_card.hpp"

#include <format>

#include "drawing/primitives.hpp"

namespace snellen::cli {
namespace {

constexpr Colour kCardColour{38, 40, 46};
constexpr Colour kNameColour{190, 194, 202};
constexpr float kMapOpacity = 0.55F;
constexpr int kNetworkStride = 16;
// The score is the mean of the cells, and those at the edge are near 0, so a good face's centre is well
// above 1.
constexpr float kMaxCellValue = 2.5F;

// Each cell is centred on its receptive field. The padded ring of a 9x9 map falls half outside the face.
void draw_map(Image& card, Rect face, const QualityMap& map) {
  const int inset = (kCardFaceSide - map.side * kNetworkStride) / 2;
  for (int row = 0; row < map.side; ++row) {
    for (int column = 0; column < map.side; ++column) {
      const Rect cell{face.x + inset + column * kNetworkStride, face.y + inset + row * kNetworkStride,
                      kNetworkStride, kNetworkStride};
      fill_rect(card, intersect_rects(cell, face),
                get_quality_colour(map.cells[row * map.side + column] / kMaxCellValue), kMapOpacity);
    }
  }
}

/// The end of a path distinguishes files, so its start is truncated.
std::string truncate_start(const std::string& name, int width) {
  std::string truncated = name;
  for (std::size_t offset = 1; measure_text(truncated, 1).width > width; ++offset)
    truncated = "..." + name.substr(offset);
  return truncated;
}

void draw_caption(Image& card, float score, const std::string& name) {
  constexpr int kBarHeight = 4;
  constexpr int kMargin = 6;
  constexpr int kNameStart = 62;
  const int top = kCardFaceSide + kBarHeight;
  fill_rect(card, {0, kCardFaceSide, static_cast<int>(score * kCardSize.width), kBarHeight},
            get_quality_colour(score));
  draw_text(card, kMargin, top + 4, std::format("{:.2f}", score), 2, kWhite);
  draw_text(card, kNameStart, top + 9, truncate_start(name, kCardSize.width - kNameStart - kMargin), 1,
            kNameColour);
}

}  // namespace

Image draw_face_card(const ImageView& face, const QualityMap& map, const std::string& name) {
  constexpr Rect kFaceRect{0, 0, kCardFaceSide, kCardFaceSide};
  constexpr Rect kMapRect{kCardFaceSide, 0, kCardFaceSide, kCardFaceSide};
  Image card = create_image(kCardSize, kCardColour);
  draw_image(card, kFaceRect, face);
  draw_image(card, kMapRect, card.view().region(kFaceRect));
  draw_map(card, kMapRect, map);
  draw_caption(card, map.score, name);
  return card;
}

}  // namespace snellen::cli
