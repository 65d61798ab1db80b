// Caller-owned memory that the library writes pixels to.
#pragma once

#include <cstddef>
#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/pixel_format.hpp"
#include "snellen/image/view.hpp"

namespace snellen {

/// The writable counterpart of ImageView: packed pixels of three bytes. Row padding is never written.
struct ImageBuffer {
  std::uint8_t* data = nullptr;  ///< The top row.
  Size size;
  PixelFormat format = PixelFormat::rgb;  ///< `rgb` or `bgr`.
  std::ptrdiff_t stride = 0;              ///< Bytes between row starts; 0 means 3 * width. May be negative.

  /// A read-only view of the same pixels.
  ImageView view() const { return {data, size, format, stride}; }

  /// The address of row `y`.
  std::uint8_t* get_row(int y) const { return data + y * get_stride(); }

  /// `stride`, with 0 replaced by the packed row size.
  std::ptrdiff_t get_stride() const { return stride != 0 ? stride : std::ptrdiff_t{3} * size.width; }

  /// The sub-rectangle `rect`. If it is not inside the buffer, the result fails check().
  ImageBuffer region(Rect rect) const {
    if (!view().region(rect).check()) return {};
    return {get_row(rect.y) + std::ptrdiff_t{3} * rect.x, rect.size(), format, get_stride()};
  }

  /// @return `invalid_argument` for a format other than `rgb` and `bgr`, and the errors of
  ///         ImageView::check().
  Status check() const {
    if (format != PixelFormat::rgb && format != PixelFormat::bgr) {
      return detail::make_error(ErrorCode::invalid_argument,
                                {"output buffer: format is ", to_string(format), "; expected rgb or bgr"});
    }
    const Status status = view().check();
    if (!status) return detail::make_error(status.error().code, {"output buffer: ", status.error().message});
    return {};
  }
};

}  // namespace snellen
