// A face beside its quality map, with its score and name below.
#pragma once

#include <string>

#include "snellen/snellen.hpp"

namespace snellen::cli {

inline constexpr int kCardFaceSide = 128;
inline constexpr Size kCardSize{2 * kCardFaceSide, kCardFaceSide + 30};

Image draw_face_card(const ImageView& face, const QualityMap& map, const std::string& name);

}  // namespace snellen::cli
