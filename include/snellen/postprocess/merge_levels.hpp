// Merges the boxes of a pyramid's levels.
#pragma once

#include <algorithm>

#include "snellen/core/span.hpp"
#include "snellen/image/letterbox.hpp"
#include "snellen/postprocess/box_metrics.hpp"
#include "snellen/postprocess/candidate_list.hpp"
#include "snellen/postprocess/overview_trigger.hpp"
#include "snellen/postprocess/pyramid.hpp"

namespace snellen::detail {

/// Receives the boxes that the heads decode at one level, and adds those that the level is trusted with to
/// the list that all levels share.
struct CandidateSink {
  float min_confidence;
  Span<const int> classes;  ///< Empty for all.
  int level_index;
  const PyramidLevel* level;
  const Letterbox* letterbox;
  const Letterbox* first_letterbox;
  CandidateList* candidates;
  OverviewTrigger* trigger = nullptr;

  /// Every box above it must be passed to observe_and_filter().
  float get_decode_threshold() const {
    return trigger == nullptr ? min_confidence : std::min(min_confidence, OverviewTrigger::kMinConfidence);
  }

  /// Passes a `candidate` of one of `classes` to the trigger.
  /// @return Whether this level keeps it.
  bool observe_and_filter(const Candidate& candidate) const {
    if (!classes.empty() && std::find(classes.begin(), classes.end(), candidate.label) == classes.end())
      return false;
    if (trigger != nullptr) trigger->observe(candidate);
    const float side = get_longer_side(candidate.box);
    return candidate.confidence > min_confidence && candidate.box.area() >= level->min_area &&
           side >= level->accepted_sizes.min && side <= level->accepted_sizes.max;
  }

  /// Maps `count` boxes in place to the first level's coordinates, in which NMS runs, and their `landmarks`,
  /// unless null, to the source's.
  void add(Candidate* items, Landmarks* landmarks, int count) const {
    for (int i = 0; i < count; ++i) {
      if (landmarks != nullptr) {
        for (Point& point : landmarks[i]) point = letterbox->point_to_source(point);
      }
      if (level_index == 0) continue;
      items[i].box = first_letterbox->from_source(letterbox->to_source(items[i].box));
      items[i].tie_breaker = -1 - items[i].tie_breaker;
      items[i].pyramid_level = level_index;
    }
    candidates->add(items, count, landmarks);
  }
};

/// A level sees only part of an object that is too large for it, and may box that part. The IoU of such a
/// fragment with the overview's box is too low for NMS. A much smaller box is kept: it is another object.
/// @param min_confidence  A box at or under it removes nothing.
/// @param begin           Boxes in the first level's coordinates.
/// @return The end of the boxes that remain, in their order.
inline Candidate* remove_fragments(const Pyramid& pyramid, float min_confidence, Candidate* begin,
                                   Candidate* end) {
  constexpr int kRemovedLabel = -1;
  constexpr float kMinFragmentShare = 0.3F;  // Of the level's largest size.
  constexpr float kMinConfidenceRatio = 0.75F;
  const auto first_width = static_cast<float>(pyramid.levels[0].size.width);
  for (const Candidate* whole = begin; whole != end; ++whole) {
    if (whole->pyramid_level == 0 || whole->confidence <= min_confidence) continue;
    for (Candidate* part = begin; part != end; ++part) {
      if (part->pyramid_level >= whole->pyramid_level || part->label != whole->label) continue;
      const PyramidLevel& level = pyramid.levels[part->pyramid_level];
      const float scale = static_cast<float>(level.size.width) / first_width;
      const float max_side = level.accepted_sizes.max / kMaxOversize;
      if (scale * get_longer_side(whole->box) > max_side &&
          scale * get_longer_side(part->box) > kMinFragmentShare * max_side &&
          whole->confidence > kMinConfidenceRatio * part->confidence && are_nested(part->box, whole->box))
        part->label = kRemovedLabel;
    }
  }
  return std::remove_if(begin, end, [](const Candidate& each) { return each.label == kRemovedLabel; });
}

}  // namespace snellen::detail
