// The operations of pixel_ops.hpp on ARM, in instructions that ARMv7 has too. Include that file, not this
// one.
#pragma once

#ifdef __ARM_NEON
#include <arm_neon.h>

#include <cstdint>

#include "snellen/core/compiler.hpp"
#include "snellen/core/unaligned.hpp"

namespace snellen::detail {

struct NeonPixelOps {
  static constexpr int kBytes = 16;
  using U8 = uint8x16_t;
  using S16 = int16x8_t;
  using U16 = uint16x8_t;
  using S32 = int32x4_t;
  using F32 = float32x4_t;

  SNELLEN_INLINE static S16 multiply_high(S16 a, S16 b) { return vshrq_n_s16(vqdmulhq_s16(a, b), 1); }
  SNELLEN_INLINE static S16 narrow(S32 a, S32 b) { return vcombine_s16(vqmovn_s32(a), vqmovn_s32(b)); }
  SNELLEN_INLINE static U8 narrow(S16 a, S16 b) { return vcombine_u8(vqmovun_s16(a), vqmovun_s16(b)); }
  SNELLEN_INLINE static U8 narrow_in_order(S16 a, S16 b) { return narrow(a, b); }

  SNELLEN_INLINE static S16 load_widened(const std::uint8_t* source) { return widen(vld1_u8(source)); }
  SNELLEN_INLINE static U8 load_lanes(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/) {
    return vld1q_u8(lane0);
  }
  SNELLEN_INLINE static S32 broadcast_lanes(const std::int32_t* lane0, const std::int32_t* /*lane1*/) {
    return vld1q_dup_s32(lane0);
  }
  SNELLEN_INLINE static VectorPair<S32> broadcast_pairs(const std::int32_t* source) {
    return {vld1q_dup_s32(source), vld1q_dup_s32(source + 1)};
  }

  SNELLEN_INLINE static U8 load_half_lanes(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/) {
    return vcombine_u8(vld1_u8(lane0), vdup_n_u8(0));
  }

  SNELLEN_INLINE static VectorPair<U8> interleave_bytes(U8 a, U8 b) {
    const uint8x16x2_t halves = vzipq_u8(a, b);
    return {halves.val[0], halves.val[1]};
  }

  SNELLEN_INLINE static S32 reverse(S32 a) {
    const S32 pairs_reversed = vrev64q_s32(a);
    return vextq_s32(pairs_reversed, pairs_reversed, 2);
  }

  SNELLEN_INLINE static void accumulate_bytes(S32* sums, U8 a, U8 b, S32 weights) {
    const S16 a_low = widen(vget_low_u8(a));
    const S16 b_low = widen(vget_low_u8(b));
    const S16 a_high = widen(vget_high_u8(a));
    const S16 b_high = widen(vget_high_u8(b));
    sums[0] = accumulate(sums[0], vget_low_s16(a_low), vget_low_s16(b_low), weights);
    sums[1] = accumulate(sums[1], vget_high_s16(a_low), vget_high_s16(b_low), weights);
    sums[2] = accumulate(sums[2], vget_low_s16(a_high), vget_low_s16(b_high), weights);
    sums[3] = accumulate(sums[3], vget_high_s16(a_high), vget_high_s16(b_high), weights);
  }

  SNELLEN_INLINE static VectorPair<S16> weigh_bytes(U8 a, U8 b, S16 weights) {
    const uint8x8_t pair = vreinterpret_u8_s16(vget_low_s16(weights));
    const uint8x8_t w0 = vdup_lane_u8(pair, 0);
    const uint8x8_t w1 = vdup_lane_u8(pair, 1);
    return {vreinterpretq_s16_u16(vmlal_u8(vmull_u8(vget_low_u8(a), w0), vget_low_u8(b), w1)),
            vreinterpretq_s16_u16(vmlal_u8(vmull_u8(vget_high_u8(a), w0), vget_high_u8(b), w1))};
  }

  SNELLEN_INLINE static S32 weigh_two_pixels(const std::int16_t* lane0, const std::int16_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    return weigh(vld1_s16(lane0), vld1_s16(lane0 + pixel_stride), weights);
  }
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    const S16 pixels = widen(
        vtbl1_u8(vld1_u8(lane0), vcreate_u8(pixel_stride == 3 ? 0x06050403'03020100 : 0x07060504'03020100)));
    return weigh(vget_low_s16(pixels), vget_high_s16(pixels), weights);
  }

  SNELLEN_INLINE static S32 weigh_four_pixels(VectorPair<S16> pixels, S32 weights_0_2, S32 weights_1_3) {
    return accumulate(weigh(vget_low_s16(pixels.first), vget_low_s16(pixels.second), weights_0_2),
                      vget_high_s16(pixels.first), vget_high_s16(pixels.second), weights_1_3);
  }

  SNELLEN_INLINE static void store_pixel_pairs(std::uint8_t* rgbx, VectorPair<S16> red, VectorPair<S16> green,
                                               VectorPair<S16> blue) {
    const uint8x16x4_t channels = {{interleave(red), interleave(green), interleave(blue), vdupq_n_u8(0)}};
    vst4q_u8(rgbx, channels);
  }

  SNELLEN_INLINE static void store_halves(std::int16_t* destination, VectorPair<S16> halves) {
    vst1q_s16(destination, halves.first);
    vst1q_s16(destination + 8, halves.second);
  }

  SNELLEN_INLINE static U8 load_rgb(const std::uint8_t* rgb) {
    return shuffle(vld1q_u8(rgb), 0x80050403'80020100, 0x800B0A09'80080706);
  }

  SNELLEN_INLINE static void store_rgb(std::uint8_t* rgb, U8 rgbx, bool swap_red_blue) {
    vst1q_u8(rgb, shuffle(rgbx, swap_red_blue ? 0x090A0405'06000102 : 0x09080605'04020100,
                          swap_red_blue ? 0x0C0D0E08 : 0x0E0D0C0A));
  }

 private:
  SNELLEN_INLINE static S16 widen(uint8x8_t bytes) { return vreinterpretq_s16_u16(vmovl_u8(bytes)); }

  SNELLEN_INLINE static S32 weigh(int16x4_t a, int16x4_t b, S32 weights) {
    const int16x4_t pair = vreinterpret_s16_s32(vget_low_s32(weights));
    return vmlal_lane_s16(vmull_lane_s16(a, pair, 0), b, pair, 1);
  }

  SNELLEN_INLINE static S32 accumulate(S32 sum, int16x4_t a, int16x4_t b, S32 weights) {
    const int16x4_t pair = vreinterpret_s16_s32(vget_low_s32(weights));
    return vmlal_lane_s16(vmlal_lane_s16(sum, a, pair, 0), b, pair, 1);
  }

  SNELLEN_INLINE static U8 interleave(VectorPair<S16> even_and_odd) {
    const uint8x8x2_t halves = vzip_u8(vqmovun_s16(even_and_odd.first), vqmovun_s16(even_and_odd.second));
    return vcombine_u8(halves.val[0], halves.val[1]);
  }

  /// `low` and `high` are the 16 byte indices, little-endian. 0x80 selects zero.
  SNELLEN_INLINE static U8 shuffle(U8 bytes, std::uint64_t low, std::uint64_t high) {
#ifdef __aarch64__
    return vqtbl1q_u8(bytes, vcombine_u8(vcreate_u8(low), vcreate_u8(high)));
#else
    const uint8x8x2_t table = {{vget_low_u8(bytes), vget_high_u8(bytes)}};
    return vcombine_u8(vtbl2_u8(table, vcreate_u8(low)), vtbl2_u8(table, vcreate_u8(high)));
#endif
  }
};

template <class V>
using PixelOps = NeonPixelOps;

}  // namespace snellen::detail
#endif
