// Finds and assesses the faces in an image file, decoding no more of it than they need.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codecs/image_file.hpp"
#include "options.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

struct PhotoRequest {
  bool largest_face_only = false;
  bool needs_crops = false;
  bool needs_image = false;
};

/// All coordinates are those of the full-resolution photo, after --rotate.
struct PhotoFaces {
  Size size;
  Faces found;
  std::vector<std::string> encoded_crops;  ///< A PNG for each face, if requested.
  Image image;                             ///< At full resolution and before --rotate, if requested.
};

/// A JPEG is searched at the smallest of 1/1, 1/2, 1/4 and 1/8 size that loses none of the detector's input
/// resolution. Faces that are smaller there than their crop are assessed in a full-resolution region.
/// Thread-safe.
Result<PhotoFaces> find_photo_faces(const std::string& path, const FaceFinder& finder, const Options& options,
                                    const PhotoRequest& request, Workspace& workspace);

}  // namespace snellen::cli
