// The inner loop of NMS: one box against all that were kept.
#pragma once

#include "snellen/kernels/kernel_table.hpp"
#include "snellen/kernels/load.hpp"

namespace snellen::detail {

template <class V>
bool has_overlap(const BoxBlock* kept, int count, const Box& box, float group, float iou_threshold) {
  using FloatVector = typename V::FloatVector;
  const FloatVector area((box.x2 - box.x1) * (box.y2 - box.y1));
  const auto intersect_intervals = [](FloatVector low, FloatVector high, float box_low,
                                      float box_high) __attribute__((always_inline)) {
    return xsimd::max(xsimd::min(high, FloatVector(box_high)) - xsimd::max(low, FloatVector(box_low)),
                      FloatVector(0.0F));
  };
  for (int index = 0; index < count; index += V::kLanes) {
    const BoxBlock& boxes = kept[index / kBlockChannels];
    const int lane = index % kBlockChannels;
    const FloatVector intersection =
        intersect_intervals(load_vector<V>(boxes.x1, lane), load_vector<V>(boxes.x2, lane), box.x1, box.x2) *
        intersect_intervals(load_vector<V>(boxes.y1, lane), load_vector<V>(boxes.y2, lane), box.y1, box.y2);
    const FloatVector union_area = load_vector<V>(boxes.area, lane) + area - intersection;
    if (xsimd::any((intersection > union_area * FloatVector(iou_threshold)) &
                   (load_vector<V>(boxes.group, lane) == FloatVector(group))))
      return true;
  }
  return false;
}

}  // namespace snellen::detail
