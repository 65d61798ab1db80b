// A convolution as one GEMM for each band of pixels.
#pragma once

#include <cstdint>
#include <functional>

#include "snellen/conv/conv.hpp"
#include "snellen/core/tiling.hpp"

namespace snellen::detail {

/// The input is packed once for each column of taps and each phase of the stride, at the output's width. The
/// pixels of a band are then consecutive for every tap, and taps in one column differ by whole rows.
class DirectConv {
 public:
  DirectConv(const Conv& conv, BumpAllocator& scratch)
      : conv_(conv),
        max_pixels_(get_max_band_pixels(conv)),
        step_offsets_(scratch.allocate<std::int32_t>(conv.get_step_count())),
        packed_(scratch.allocate<std::uint8_t>(
            get_packed_plane_stride(max_pixels_ + count_extra_rows(0) * kMaxWidth) * conv.kernel_size *
            get_phase_count() * conv.input.get_plane_count())),
        accumulators_(scratch.allocate<ChannelBlock>(std::ptrdiff_t{max_pixels_} * conv.gemm->nr_blocks)) {}

  /// A 1x1 may run in place.
  void run(const Tensor& input, const Tensor& output, const Tensor& coarse_addend) const {
    if (conv_.kernel_size == 1 && !conv_.post_ops.add_upsampled) {
      // Where the rows are contiguous, bands need not be whole rows, and can be whole register tiles.
      const Tensor source = input.crop(output.rect).flatten_rows();
      const Tensor destination = output.flatten_rows();
      if (source.rect.height == 1 && destination.rect.height == 1) return run_pointwise(source, destination);
    }
    const Tiling bands(output.rect, std::min(kMaxWidth, max_pixels_), max_pixels_, 1);
    for (int index = 0; index < bands.size(); ++index)
      run_band(input, output.crop(bands[index]), coarse_addend);
  }

 private:
  static constexpr int kMaxWidth = 96;

  /// A 1x1's band is about one L1 cache of fp32 input, in whole register tiles. Bands are larger where rows
  /// are shared between taps or the weights exceed the L2 cache.
  static int get_max_band_pixels(const Conv& conv) {
    if (conv.kernel_size > 1 || conv.get_weight_bytes() > 256 * 1024) return 240;
    return std::clamp(480 / conv.input.get_plane_count() / 12 * 12, 48, 240);
  }

  /// Both tensors are one row.
  void run_pointwise(Tensor source, const Tensor& destination) const {
    source.rect = destination.rect;
    const Rect row = destination.rect;
    const int band_pixels = std::min(
        max_pixels_, round_up(ceil_div(row.width, ceil_div(row.width, max_pixels_)), conv_.gemm->mr));
    for (int x = row.x; x < row.right(); x += band_pixels)
      run_band(source, destination.crop({x, row.y, std::min(band_pixels, row.right() - x), 1}), {});
  }

  void run_band(const Tensor& input, const Tensor& band, const Tensor& coarse_addend) const {
    GemmParams gemm{};
    gemm.step_offsets = step_offsets_;

    const bool pointwise = conv_.kernel_size == 1;
    const Tensor source = pointwise ? input.crop(band.rect).flatten_rows() : input;
    if (pointwise && !needs_packing(source, band)) {
      gemm.input = source.data;
      gemm.input_scale = 1;
      set_step_offsets(0, 0, source.plane_stride);
    } else {
      gemm.input = packed_;
      gemm.input_scale = 1 / pack_band(source, pointwise ? source.rect : band.rect);
    }

    conv_.compute_planes(gemm, conv_.gemm->run_gemm, accumulators_, band, coarse_addend);
  }

  /// A 1x1 reads its input unpacked if that is contiguous, of the compute type, addressable by int32 offsets,
  /// and not overwritten before it is read.
  bool needs_packing(const Tensor& source, const Tensor& band) const {
    const bool same_type = source.storage == StorageType::f32
                               ? conv_.gemm->type == ComputeType::fp32
                               : conv_.gemm->type == ComputeType::int8 && !conv_.gemm->signed_input;
    const std::ptrdiff_t span = source.plane_count * source.plane_stride;
    const std::less<> is_before;
    const bool overlaps =
        is_before(band.data, source.data + span) &&
        is_before(source.data, band.data + conv_.output.get_plane_count() * band.plane_stride);
    const bool single_gemm =
        !conv_.can_fuse_post_ops(band) && conv_.output.get_plane_count() <= conv_.gemm->nr_blocks;
    return !same_type || source.rect.height > 1 || span > INT32_MAX || (overlaps && !single_gemm);
  }

  int get_phase_count() const { return std::min(conv_.stride, conv_.kernel_size); }
  int count_extra_rows(int phase) const { return (conv_.kernel_size - 1 - phase) / conv_.stride; }
  std::ptrdiff_t get_packed_plane_stride(int pixel_count) const {
    return round_to_odd_cache_lines(pixel_count * conv_.gemm->get_input_block_bytes());
  }

  void set_step_offsets(int tap, std::ptrdiff_t first, std::ptrdiff_t plane_stride) const {
    const int plane_count = conv_.input.get_plane_count();
    for (int plane = 0; plane < plane_count; ++plane)
      step_offsets_[tap * plane_count + plane] = static_cast<std::int32_t>(first + plane * plane_stride);
  }

  /// Also sets the step offsets. Returns the multiplier that it applied.
  float pack_band(const Tensor& input, Rect band) const {
    const int kernel_size = conv_.kernel_size;
    const int stride = conv_.stride;
    const int plane_count = input.plane_count;
    const Rect window{band.x * stride - kernel_size / 2, band.y * stride - kernel_size / 2,
                      (band.width - 1) * stride + kernel_size, (band.height - 1) * stride + kernel_size};
    const float multiplier = conv_.compute_input_multiplier(input.crop(intersect(window, input.rect)));
    const std::ptrdiff_t row_bytes = band.width * conv_.gemm->get_input_block_bytes();
    PackInputParams params{input, {}, stride, conv_.input.zero_point.data(), multiplier, packed_, 0};
    for (int phase = 0; phase < get_phase_count(); ++phase) {
      for (int column = 0; column < kernel_size; ++column) {
        params.grid = {window.x + column, window.y + phase, band.width,
                       band.height + count_extra_rows(phase)};
        params.plane_stride = get_packed_plane_stride(params.grid.width * params.grid.height);
        conv_.gemm->pack_input(params);
        for (int row = phase, row_offset = 0; row < kernel_size; row += stride, ++row_offset) {
          set_step_offsets(row * kernel_size + column, params.packed - packed_ + row_offset * row_bytes,
                           params.plane_stride);
        }
        params.packed += plane_count * params.plane_stride;
      }
    }
    return multiplier;
  }

  const Conv& conv_;
  int max_pixels_;
  std::int32_t* step_offsets_;
  std::uint8_t* packed_;
  ChannelBlock* accumulators_;
};

}  // namespace snellen::detail
