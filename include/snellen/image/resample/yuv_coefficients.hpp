// The fixed-point YUV to RGB matrices.
#pragma once

#include <cstdint>

#include "snellen/image/kernels/kernel_table.hpp"
#include "snellen/image/pixel_format.hpp"

namespace snellen::detail {

/// `kr` and `kb` are the weights of red and blue in luma.
constexpr YuvCoefficients make_yuv_coefficients(double kr, double kb, ColourRange range) {
  const bool is_full = range == ColourRange::full;
  const auto round = [](double value) {
    return static_cast<std::int16_t>((static_cast<int>(value * 2) + 1) / 2);
  };
  const double chroma_gain = 2 * 8192 * (is_full ? 1 : 255.0 / 224);
  const double kg = 1 - kr - kb;
  return {round(is_full ? 0 : 16),
          round(16384 * (is_full ? 1 : 255.0 / 219)),
          round(chroma_gain * (1 - kr)),
          round(chroma_gain * (1 - kb) * kb / kg),
          round(chroma_gain * (1 - kr) * kr / kg),
          round(chroma_gain * (1 - kb))};
}

/// The values are computed at compile time, so that no floating-point mode can change a pixel.
template <ColourRange Range>
YuvCoefficients get_yuv_coefficients(ColourMatrix matrix) {
  constexpr YuvCoefficients kBt601 = make_yuv_coefficients(0.299, 0.114, Range);
  constexpr YuvCoefficients kBt709 = make_yuv_coefficients(0.2126, 0.0722, Range);
  constexpr YuvCoefficients kBt2020 = make_yuv_coefficients(0.2627, 0.0593, Range);
  if (matrix == ColourMatrix::bt2020) return kBt2020;
  return matrix == ColourMatrix::bt709 ? kBt709 : kBt601;
}

inline YuvCoefficients get_yuv_coefficients(ColourMatrix matrix, ColourRange range) {
  return range == ColourRange::full ? get_yuv_coefficients<ColourRange::full>(matrix)
                                    : get_yuv_coefficients<ColourRange::limited>(matrix);
}

}  // namespace snellen::detail
