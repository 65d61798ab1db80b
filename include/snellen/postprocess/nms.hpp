// Greedy non-maximum suppression.
#pragma once

#include <algorithm>

#include "snellen/kernels/kernel_table.hpp"
#include "snellen/postprocess/candidate_list.hpp"

namespace snellen::detail {

struct NmsParams {
  float iou_threshold;
  bool across_classes;
  int max_count;
};

struct NmsResult {
  int kept_count;
  bool capped;  ///< Another box would have been kept.
};

/// Moves the kept candidates to the front, in descending confidence. `scratch` holds params.max_count boxes.
/// A candidate is compared with the kept boxes only, so the time is O(candidates * max_count).
inline NmsResult run_nms(const KernelTable& kernels, Candidate* begin, Candidate* end, NmsParams params,
                         BoxBlock* scratch) {
  std::sort(begin, end);
  int kept_count = 0;
  for (const Candidate* candidate = begin; candidate != end; ++candidate) {
    const Box& box = candidate->box;
    const float group = params.across_classes ? 0 : static_cast<float>(candidate->label);
    if (kernels.has_overlap(scratch, kept_count, box, group, params.iou_threshold)) continue;
    if (kept_count == params.max_count) return {kept_count, true};
    BoxBlock& boxes = scratch[kept_count / kBlockChannels];
    const int lane = kept_count % kBlockChannels;
    if (lane == 0) boxes = {};
    boxes.x1.lanes[lane] = box.x1;
    boxes.y1.lanes[lane] = box.y1;
    boxes.x2.lanes[lane] = box.x2;
    boxes.y2.lanes[lane] = box.y2;
    boxes.area.lanes[lane] = box.area();
    boxes.group.lanes[lane] = group;
    begin[kept_count++] = *candidate;
  }
  return {kept_count, false};
}

}  // namespace snellen::detail
