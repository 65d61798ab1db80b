// Converts a file decoder's samples to 8-bit RGB: rescales 16-bit samples and composites transparent pixels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "snellen/core/geometry.hpp"
#include "snellen/core/result.hpp"
#include "snellen/image/image.hpp"

namespace snellen {

/// A file's transparent pixels are composited over this grey level.
inline constexpr std::uint8_t kBackgroundLevel = 128;

/// The layout of a decoder's interleaved samples.
struct SampleLayout {
  Size size;
  int channel_count = 3;          ///< 1: grey. 2: grey and alpha. 3: RGB. 4: RGBA.
  std::ptrdiff_t stride = 0;      ///< Samples between row starts; 0 means width * channel_count.
  bool is_premultiplied = false;  ///< Whether colours are already multiplied by alpha.
  int significant_bits = 0;       ///< Of 16-bit samples, as in PNG's sBIT; 0 if the file does not state it.
};

namespace detail {

/// Composites one 8-bit sample over kBackgroundLevel.
inline std::uint8_t composite_sample(std::uint32_t colour, std::uint32_t alpha,
                                     bool is_premultiplied = false) {
  const std::uint32_t sum = colour * (is_premultiplied ? 255 : alpha) + kBackgroundLevel * (255 - alpha);
  return static_cast<std::uint8_t>(std::min<std::uint32_t>(255, (sum + 127) / 255));
}

/// Maps 0..max_value to 0..255.
inline std::uint8_t rescale_sample(std::uint32_t value, std::uint32_t max_value) {
  return static_cast<std::uint8_t>((value * 255 + max_value / 2) / max_value);
}

/// Decides whether 16-bit samples span the full range, as the file formats require, or hold fewer bits in
/// their low end, as many camera SDKs write them.
class SampleRangeDetector {
 public:
  /// `significant_bits` is as in SampleLayout.
  explicit SampleRangeDetector(int significant_bits)
      : is_depth_stated_(significant_bits > 0),
        bits_(is_depth_stated_ ? significant_bits : kMaxUnstatedBits) {}

  /// A dark sample that was scaled up from `bits_` has at most 1 in its remaining low bits, and one that was
  /// scaled up from 8 bits is a multiple of 257.
  void add(std::uint32_t sample) {
    max_sample_ = std::max(max_sample_, sample);
    uses_low_bits_ = uses_low_bits_ || ((sample & (0xFFFFU >> bits_)) > 1 && sample % 257 != 0);
  }

  /// The value of white, or an error if the file does not determine it.
  Result<std::uint32_t> get_max_value() const {
    const std::uint32_t low_aligned_max = (1U << bits_) - 1;
    if (max_sample_ > low_aligned_max || !uses_low_bits_) return 0xFFFFU;
    if (is_depth_stated_) return low_aligned_max;
    return make_error(
        ErrorCode::bad_image,
        {"the bit depth is ambiguous: the largest 16-bit sample is ", max_sample_,
         ", so the image is nearly black or holds 12-bit or narrower data; scale the samples to "
         "65535, or state the depth in PNG's sBIT or PNM's maxval"});
  }

 private:
  static constexpr int kMaxUnstatedBits = 12;

  bool is_depth_stated_;
  int bits_;
  std::uint32_t max_sample_ = 0;
  bool uses_low_bits_ = false;
};

[[gnu::noinline]] inline Status check_sample_layout(const void* samples, const SampleLayout& layout) {
  if (samples == nullptr) return make_error(ErrorCode::invalid_argument, {"samples is a null pointer"});
  if (Status status = check_size(layout.size); !status) return status;
  if (Status status = check_range("channel_count", layout.channel_count, 1, 4); !status) return status;
  const int row_size = layout.size.width * layout.channel_count;
  if (layout.stride != 0 && layout.stride < row_size)
    return make_error(ErrorCode::invalid_argument,
                      {"stride is ", layout.stride, "; expected 0, or at least ", row_size});
  return check_range("significant_bits", layout.significant_bits, 0, 16);
}

/// Calls `visit(rgb, alpha)` for each pixel in row-major order. `alpha` points to the alpha sample, and is
/// null if the layout has none.
template <class Sample, class Visit>
void for_each_pixel(const Sample* samples, const SampleLayout& layout, Visit visit) {
  const int channel_count = layout.channel_count;
  const int channel_stride = channel_count >= 3 ? 1 : 0;
  const std::ptrdiff_t stride = layout.stride != 0 ? layout.stride : layout.size.width * channel_count;
  for (int y = 0; y < layout.size.height; ++y) {
    const Sample* pixel = samples + y * stride;
    for (int x = 0; x < layout.size.width; ++x, pixel += channel_count) {
      visit(std::array{pixel[0], pixel[channel_stride], pixel[2 * channel_stride]},
            channel_count % 2 == 0 ? pixel + channel_count - 1 : nullptr);
    }
  }
}

/// `rescale_colour` and `rescale_alpha` map a sample to 8 bits.
template <class Sample, class Rescale>
Result<Image> composite_samples(const Sample* samples, const SampleLayout& layout, Rescale rescale_colour,
                                Rescale rescale_alpha) {
  Result<Image> image = Image::allocate(layout.size);
  if (!image) return image;
  std::uint8_t* output = image->data();
  for_each_pixel(samples, layout, [&](std::array<Sample, 3> colour, const Sample* alpha_sample) {
    const std::uint8_t alpha = alpha_sample != nullptr ? rescale_alpha(*alpha_sample) : 255;
    for (const Sample sample : colour) {
      const std::uint8_t level = rescale_colour(sample);
      *output++ = alpha == 255 ? level : composite_sample(level, alpha, layout.is_premultiplied);
    }
  });
  return image;
}

}  // namespace detail

/// Converts 8-bit `samples` to RGB, compositing any alpha over kBackgroundLevel, as decode_image() does. It
/// is for programs that add their own file decoders.
/// @return `invalid_argument` or `too_large` for an invalid `layout`, or `out_of_memory`.
inline Result<Image> convert_samples(const std::uint8_t* samples, const SampleLayout& layout) {
  if (const Status status = detail::check_sample_layout(samples, layout); !status) return status.error();
  const auto identity = [](std::uint8_t sample) { return sample; };
  return detail::composite_samples(samples, layout, identity, identity);
}

/// As above, for 16-bit `samples` in native byte order. White is 65535, unless they are all in the low
/// `layout.significant_bits` bits.
/// @return Also `bad_image` if they are all in the low 12 bits and `layout.significant_bits` is 0.
inline Result<Image> convert_samples(const std::uint16_t* samples, const SampleLayout& layout) {
  if (const Status status = detail::check_sample_layout(samples, layout); !status) return status.error();
  detail::SampleRangeDetector range(layout.significant_bits);
  std::uint32_t max_alpha = 0;
  detail::for_each_pixel(samples, layout,
                         [&](std::array<std::uint16_t, 3> colour, const std::uint16_t* alpha) {
                           for (const std::uint16_t sample : colour) range.add(sample);
                           if (alpha != nullptr) max_alpha = std::max<std::uint32_t>(max_alpha, *alpha);
                         });
  const Result<std::uint32_t> white = range.get_max_value();
  if (!white) return white.error();
  const auto make_rescale = [](std::uint32_t max_value) {
    return [max_value](std::uint16_t sample) { return detail::rescale_sample(sample, max_value); };
  };
  return detail::composite_samples(samples, layout, make_rescale(*white),
                                   make_rescale(max_alpha <= *white ? *white : 0xFFFF));
}

}  // namespace snellen
