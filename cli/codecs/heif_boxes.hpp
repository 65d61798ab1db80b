// The parts of the HEIF container (ISO/IEC 14496-12 and 23008-12) that older versions of libheif mishandle.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "snellen/core/geometry.hpp"

namespace snellen::cli {

/// An item's transformative properties, which apply in this order.
struct HeifTransform {
  Rect crop;                   ///< `clap`.
  int quarter_turns = 0;       ///< `irot`, converted to clockwise.
  int mirror_orientation = 1;  ///< `imir`, as an EXIF orientation: 1 for none, 2 or 4.
};

/// The transform of item `item_id` in `file`, whose coded size is `size`.
HeifTransform read_heif_transform(std::string_view file, unsigned item_id, Size size);

/// Whether one auxiliary image belongs to several images, as the gain maps of iOS 18 do.
bool has_shared_auxiliary_image(std::string_view file);

/// For an image sequence without a primary item: a still HEIF file of the first frame, with its alpha. Empty
/// for any other file.
std::optional<std::string> extract_first_frame(std::string_view file);

}  // namespace snellen::cli
