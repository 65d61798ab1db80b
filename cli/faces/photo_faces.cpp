#include "faces/photo_faces.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "drawing/encode.hpp"

namespace snellen::cli {
namespace {

float get_longer_side(const Box& box) {
  return std::max(box.width(), box.height());
}

/// Maps each point p of `face` to (p + offset) * scale.
Face transform_face(Face face, Point offset, float scale) {
  const auto transform_point = [&](float& x, float& y) {
    x = (x + offset.x) * scale;
    y = (y + offset.y) * scale;
  };
  transform_point(face.box.x1, face.box.y1);
  transform_point(face.box.x2, face.box.y2);
  if (!face.landmarks) return face;
  for (Point& point : *face.landmarks) transform_point(point.x, point.y);
  return face;
}

/// Decoded pixels that start at `origin` in the photo, at 1 / `reduction` of its resolution.
struct Patch {
  ImageView view;
  Point origin{};
  int reduction = 1;

  Face map_from_photo(const Face& face) const {
    return transform_face(face, {-origin.x, -origin.y}, 1 / static_cast<float>(reduction));
  }
};

class PhotoSearch {
 public:
  PhotoSearch(ImageFile file, const FaceFinder& finder, const Options& options, const PhotoRequest& request,
              Workspace& workspace)
      : file_(std::move(file)),
        finder_(finder),
        options_(options),
        request_(request),
        workspace_(workspace),
        geometry_(ImageView(nullptr, file_.size(), PixelFormat::rgb).turned(options.quarter_turns)) {
    result_.size = geometry_.size();
  }

  Result<PhotoFaces> run() && {
    if (const Status status = locate_faces(); !status) return status.error();
    std::vector<Face>& faces = result_.found.faces;
    if (request_.largest_face_only && !faces.empty()) {
      faces = {std::ranges::max(faces, {}, [](const Face& face) { return face.box.area(); })};
    }
    result_.encoded_crops.resize(request_.needs_crops ? faces.size() : 0);

    std::vector<std::size_t> large_indices;
    std::vector<std::size_t> small_indices;
    for (std::size_t i = 0; i < faces.size(); ++i) {
      const bool is_large = reduction_ == 1 || get_longer_side(faces[i].box) >=
                                                   static_cast<float>(reduction_ * kAlignedFaceSide);
      (is_large ? large_indices : small_indices).push_back(i);
    }
    const Patch searched{searched_image_.view().turned(options_.quarter_turns), searched_origin_, reduction_};
    // The crop size does not affect a score, but a larger crop needs the full resolution.
    const bool crops_need_region =
        request_.needs_crops && reduction_ > 1 && options_.crop_size > kAlignedFaceSide;
    std::vector<std::size_t> region_indices = small_indices;
    if (crops_need_region) region_indices.append_range(large_indices);
    const Result<Patch> region = decode_around(region_indices);
    if (!region) return region.error();
    Status status = assess_faces(large_indices, searched);
    if (status) status = assess_faces(small_indices, *region);
    if (status) status = encode_crops(large_indices, crops_need_region ? *region : searched);
    if (status) status = encode_crops(small_indices, *region);
    if (!status) return status.error();

    if (request_.needs_image) {
      Result<Image> image = reduction_ == 1 ? std::move(searched_image_) : file_.decode();
      if (!image) return image.error();
      result_.image = *std::move(image);
    }
    return std::move(result_);
  }

 private:
  Status locate_faces() {
    DetectOptions detect = options_.detect;
    // An older model keeps the exact results of a full decoding.
    if (finder_.detector().has_landmarks()) {
      const Result<Size> input_size = finder_.detector().get_input_size(result_.size, detect);
      if (!input_size) return input_size.error();
      const int input_side = std::max(input_size->width, input_size->height);
      const int photo_side = std::max(result_.size.width, result_.size.height);
      // The largest reduction for which ceil(photo_side / reduction) >= input_side.
      reduction_ = file_.get_reduction(std::max(1, (photo_side - 1) / std::max(1, input_side - 1)));
      if (reduction_ > 1) detect.max_side = input_side;
    }
    Result<Image> image = file_.decode(reduction_);
    if (!image) return image.error();
    searched_image_ = *std::move(image);
    const ImageView view = searched_image_.view().turned(options_.quarter_turns);
    if (Status status = finder_.locate(view, detect, workspace_, result_.found); !status) return status;
    if (reduction_ == 1) return {};

    // A side that is not a multiple of the reduction gains a partial pixel, at an end that depends on the
    // orientation. Centring it bounds the error by half a reduced pixel.
    searched_origin_ = {static_cast<float>(result_.size.width - reduction_ * view.size().width) / 2,
                        static_cast<float>(result_.size.height - reduction_ * view.size().height) / 2};
    const auto scale = static_cast<float>(reduction_);
    for (Face& face : result_.found.faces) {
      face = transform_face(face, {searched_origin_.x / scale, searched_origin_.y / scale}, scale);
      const auto [x1, y1, x2, y2] = face.box;
      face.box = {std::max(x1, 0.0F), std::max(y1, 0.0F),
                  std::min(x2, static_cast<float>(result_.size.width)),
                  std::min(y2, static_cast<float>(result_.size.height))};
    }
    return {};
  }

  /// Decodes the bounding rectangle of these faces, with a margin that contains any aligned crop.
  Result<Patch> decode_around(std::span<const std::size_t> indices) {
    if (indices.empty()) return Patch{};
    int left = result_.size.width;
    int top = result_.size.height;
    int right = 0;
    int bottom = 0;
    for (const std::size_t index : indices) {
      const Box& box = result_.found.faces[index].box;
      const float margin = get_longer_side(box) + 2;
      left = std::min(left, static_cast<int>(std::max(0.0F, box.x1 - margin)));
      top = std::min(top, static_cast<int>(std::max(0.0F, box.y1 - margin)));
      right = std::max(right, std::min(result_.size.width, static_cast<int>(box.x2 + margin)));
      bottom = std::max(bottom, std::min(result_.size.height, static_cast<int>(box.y2 + margin)));
    }
    Result<Image> image =
        file_.decode_region(geometry_.region({left, top, right - left, bottom - top}).window());
    if (!image) return image.error();
    region_image_ = *std::move(image);
    return Patch{region_image_.view().turned(options_.quarter_turns),
                 {static_cast<float>(left), static_cast<float>(top)},
                 1};
  }

  Status assess_faces(std::span<const std::size_t> indices, const Patch& patch) {
    if (indices.empty()) return {};
    DefectThresholds thresholds = finder_.thresholds();
    thresholds.min_size /= static_cast<float>(patch.reduction);
    const Result<FaceFinder> finder = finder_.with_thresholds(thresholds);
    if (!finder) return finder.error();
    std::vector<Face> faces;
    for (const std::size_t index : indices) faces.push_back(patch.map_from_photo(result_.found.faces[index]));
    if (Status status = finder->assess(patch.view, faces.data(), faces.size(), workspace_); !status)
      return status;
    for (std::size_t i = 0; i < faces.size(); ++i) {
      Face& face = result_.found.faces[indices[i]];
      face.quality = faces[i].quality;
      face.attributes = faces[i].attributes;
      face.defects = faces[i].defects;
    }
    return {};
  }

  Status encode_crops(std::span<const std::size_t> indices, const Patch& patch) {
    if (!request_.needs_crops) return {};
    Result<Image> crop = Image::allocate({options_.crop_size, options_.crop_size});
    if (!crop) return crop.error();
    for (const std::size_t index : indices) {
      const Face face = patch.map_from_photo(result_.found.faces[index]);
      if (Status status = crop_face(patch.view, face, crop->buffer()); !status) return status;
      Result<std::string> png = encode_png(*crop);
      if (!png) return png.error();
      result_.encoded_crops[index] = *std::move(png);
    }
    return {};
  }

  ImageFile file_;
  const FaceFinder& finder_;
  const Options& options_;
  const PhotoRequest& request_;
  Workspace& workspace_;
  ImageView geometry_;  ///< Has no pixels. It maps rotated rectangles to the file's.
  int reduction_ = 1;
  Image searched_image_;
  Point searched_origin_{};  ///< Of `searched_image_`, in the photo.
  Image region_image_;
  PhotoFaces result_;
};

}  // namespace

Result<PhotoFaces> find_photo_faces(const std::string& path, const FaceFinder& finder, const Options& options,
                                    const PhotoRequest& request, Workspace& workspace) {
  Result<ImageFile> file = ImageFile::open(path, options.limits);
  if (!file) return file.error();
  return PhotoSearch(*std::move(file), finder, options, request, workspace).run();
}

}  // namespace snellen::cli
