#include "drawing/contact_sheet.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "codecs/read_image.hpp"
#include "drawing/face_card.hpp"
#include "drawing/primitives.hpp"
#include "errors.hpp"

namespace snellen::cli {
namespace {

constexpr std::size_t kMaxCards = 120;
constexpr int kGap = 8;
constexpr Colour kBackground{20, 21, 25};

}  // namespace

void ContactSheet::add(float score, std::string card_file) {
  cards_.push_back({score, std::move(card_file)});
}

Image ContactSheet::draw() {
  std::ranges::stable_sort(cards_, std::greater(), &Card::score);
  const auto count = static_cast<int>(std::min(cards_.size(), kMaxCards));
  const int column_count = std::min(count, count > 24 ? 6 : 4);
  const int row_count = (count + column_count - 1) / column_count;
  const Size step{kCardSize.width + kGap, kCardSize.height + kGap};
  Image sheet = create_image({kGap + column_count * step.width, kGap + row_count * step.height}, kBackground);
  for (int i = 0; i < count; ++i) {
    const std::string& file = cards_[i * (cards_.size() - 1) / std::max(1, count - 1)].file;
    const Rect card_rect{kGap + i % column_count * step.width, kGap + i / column_count * step.height,
                         kCardSize.width, kCardSize.height};
    const Image card = get_or_throw(read_image(file), file);
    draw_image(sheet, card_rect, card);
  }
  return sheet;
}

}  // namespace snellen::cli
