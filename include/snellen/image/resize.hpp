// Copies the pixels of any view: converted, cropped, rotated and resized.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "snellen/core/bytes.hpp"
#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/buffer.hpp"
#include "snellen/image/filter.hpp"
#include "snellen/image/image.hpp"
#include "snellen/image/resample.hpp"
#include "snellen/image/view.hpp"

namespace snellen {

/// The scratch memory that resize_image() needs. It grows with the sides, not the area.
/// @param source  Only its size, format and rotation are used; the pixels are not read.
/// @param size    The destination's size.
/// @return A byte count that suits any alignment, or the error of `source.check()` or of an invalid `size`.
inline Result<std::size_t> get_resize_scratch_bytes(const ImageView& source, Size size,
                                                    Filter filter = Filter::antialiased) {
  if (const Status status = source.check(); !status) return status.error();
  if (const Status status = detail::check_size(size); !status) return status.error();
  return detail::resample_scratch_bytes(source, size, filter) + Bytes::kAlignment;
}

/// Converts `source` to the format of `destination` and stretches it to its size. Crop with
/// `source.region()` and rotate with `source.turned()`. The two must not overlap in memory.
/// @param filter   Unused when the sizes are equal.
/// @param scratch  `scratch_size` bytes, at least get_resize_scratch_bytes(). If null, the call allocates
/// them.
/// @return The error of either argument's check(), or `out_of_memory` if scratch memory is insufficient.
inline Status resize_image(const ImageView& source, const ImageBuffer& destination,
                           Filter filter = Filter::antialiased, void* scratch = nullptr,
                           std::size_t scratch_size = 0) {
  if (Status status = destination.check(); !status) return status;
  const Result<std::size_t> required_size = get_resize_scratch_bytes(source, destination.size, filter);
  if (!required_size) return required_size.error();
  Result<Bytes> owned_scratch = Bytes();
  if (scratch == nullptr) {
    owned_scratch = Bytes::allocate(*required_size);
    if (!owned_scratch) return owned_scratch.error();
    scratch = owned_scratch->data();
    scratch_size = *required_size;
  }
  if (scratch_size < *required_size) {
    return detail::make_error(ErrorCode::out_of_memory,
                              {"scratch_size is ", scratch_size, "; expected at least ", *required_size});
  }
  std::align(Bytes::kAlignment, 1, scratch, scratch_size);
  detail::resample_rows(source, destination.size, filter, 0, destination.size.height, destination.data,
                        destination.get_stride(), static_cast<std::uint8_t*>(scratch), destination.format);
  return {};
}

/// Stretches `source` to a new RGB image of `size`.
/// @return The error of `source.check()` or of Image::allocate().
inline Result<Image> resize_image(const ImageView& source, Size size, Filter filter = Filter::antialiased) {
  if (const Status status = source.check(); !status) return status.error();
  Result<Image> image = Image::allocate(size);
  if (!image) return image;
  if (const Status status = resize_image(source, image->buffer(), filter); !status) return status.error();
  return image;
}

/// Copies `source`, with its region and rotation applied, to a new RGB image of the same size.
/// @return The error of `source.check()` or of Image::allocate().
inline Result<Image> copy_image(const ImageView& source) {
  return resize_image(source, source.size());
}

}  // namespace snellen
