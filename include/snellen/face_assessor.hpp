// Aligns, scores and measures located faces, and names their defects.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "snellen/face.hpp"
#include "snellen/face_scorer.hpp"
#include "snellen/image/face_metrics.hpp"
#include "snellen/postprocess/box_metrics.hpp"

namespace snellen::detail {

/// The share of the face, from the eyebrows to the chin, that is outside an image of `image_size`.
inline float estimate_outside_share(const Face& face, Size image_size) {
  constexpr Rect kFaceInCrop{24, 32, 64, 76};
  if (auto transform = face.landmarks
                           ? fit_face_transform(*face.landmarks, {kAlignedFaceSide, kAlignedFaceSide})
                           : Error{}) {
    const Vector2 origin = transform->apply(kFaceInCrop.x, kFaceInCrop.y);
    transform->tx = origin.x;
    transform->ty = origin.y;
    return compute_outside_share(*transform, kFaceInCrop.size(), image_size);
  }
  // A box is clipped to the image, so only its shape shows what is missing: a whole face is nearly square.
  const float half_side = 0.45F * get_longer_side(face.box);
  const Point centre = get_centre(face.box);
  const Box square{centre.x - half_side, centre.y - half_side, centre.x + half_side, centre.y + half_side};
  return square.area() > 0 ? 1 - clip_box(square, image_size).area() / square.area() : 0;
}

inline Defects find_defects(const Face& face, Size image_size, const DefectThresholds& thresholds) {
  const FaceAttributes& attributes = face.attributes;
  Defects defects;
  if (get_longer_side(face.box) < thresholds.min_size) defects.insert(Defect::too_small);
  if (attributes.brightness < thresholds.min_brightness) defects.insert(Defect::too_dark);
  if (attributes.brightness > thresholds.max_brightness) defects.insert(Defect::too_bright);
  if (attributes.sharpness < thresholds.min_sharpness) defects.insert(Defect::blurred);
  if (attributes.occlusion.value_or(0) > thresholds.max_occlusion) defects.insert(Defect::occluded);
  if (std::abs(attributes.yaw.value_or(0)) > thresholds.max_yaw ||
      std::abs(attributes.pitch.value_or(0)) > thresholds.max_pitch)
    defects.insert(Defect::turned_away);
  if (estimate_outside_share(face, image_size) > thresholds.max_outside_share)
    defects.insert(Defect::out_of_frame);
  return defects;
}

class FaceAssessor {
 public:
  FaceScorer scorer;
  DefectThresholds thresholds;

  explicit FaceAssessor(FaceScorer face_scorer) : scorer(std::move(face_scorer)) {}

  /// For any faces in `image`.
  Result<std::size_t> get_scratch_bytes(const ImageView& image, int thread_count) const {
    const auto plan = plan_memory(image);
    if (!plan) return plan.error();
    return FaceScorer::get_batch_bytes(kCropBytes + plan->get_total_bytes(1), thread_count);
  }

  Status assess(const ImageView& image, Face* faces, std::size_t count, Workspace& workspace) const {
    if (faces == nullptr && count > 0) return Error{ErrorCode::invalid_argument, "`faces` is null"};
    const auto plan = plan_memory(image);
    if (!plan) return plan.error();
    return FaceScorer::run_batch(count, kCropBytes + plan->get_total_bytes(1), workspace,
                                 [&](std::size_t index, std::uint8_t* memory) {
                                   assess_face(*plan, image, faces[index], memory, workspace.get_observer());
                                   return faces[index].quality;
                                 });
  }

 private:
  static constexpr Size kCropSize{kAlignedFaceSide, kAlignedFaceSide};
  static constexpr std::size_t kCropBytes = round_up<std::size_t>(3 * kCropSize.area(), Bytes::kAlignment);

  /// A larger region needs more, except that one of the network's own size needs no resizing.
  Result<MemoryPlan> plan_memory(const ImageView& image) const {
    if (Status status = image.check(); !status) return status.error();
    const Rect shorter{0, 0, image.size().width, std::max(1, image.size().height - 1)};
    MemoryPlan merged;
    for (const ImageView& crop :
         {image, image.region(shorter), ImageView(image.plane(0).data, kCropSize, PixelFormat::rgb)}) {
      const auto plan = scorer.plan_memory(crop);
      if (!plan) return plan.error();
      merged = merged.merge_with(*plan);
    }
    return merged;
  }

  void assess_face(const MemoryPlan& plan, const ImageView& image, Face& face, std::uint8_t* memory,
                   Observer* observer) const {
    face.attributes = {};
    ImageView crop = image.region(face_crop(face.box, image.size()));
    run_observed(observer, "align", [&] {
      const ImageBuffer aligned{memory, kCropSize};
      if (const auto alignment = face.landmarks ? align_face(image, *face.landmarks, aligned) : Error{}) {
        crop = aligned.view();
        face.attributes.roll = alignment->roll;
      }
      if (const auto metrics = measure_face(crop)) {
        face.attributes.brightness = metrics->brightness;
        face.attributes.sharpness = metrics->sharpness;
      }
    });
    const QualityMap map = scorer.run_network(plan, crop, memory + kCropBytes, {}, observer);
    face.quality = map.score;
    if (map.attributes) {
      face.attributes.yaw = map.attributes->yaw;
      face.attributes.pitch = map.attributes->pitch;
      face.attributes.occlusion = map.attributes->occlusion;
    }
    face.defects = find_defects(face, image.size(), thresholds);
  }
};

}  // namespace snellen::detail
