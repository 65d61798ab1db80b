// The operations of pixel_ops.hpp on x86. Include that file, not this one.
#pragma once

#ifdef __SSE2__
#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "snellen/core/compiler.hpp"
#include "snellen/core/unaligned.hpp"

namespace snellen::detail {

// The operations that are the same instructions at either width. `MM(name)` is the intrinsic for that width,
// and `Register` its type.
#define SNELLEN_X86_PIXEL_OPS(MM)                                                                            \
  using U8 = std::uint8_t __attribute__((vector_size(kBytes)));                                              \
  using S16 = std::int16_t __attribute__((vector_size(kBytes)));                                             \
  using U16 = std::uint16_t __attribute__((vector_size(kBytes)));                                            \
  using S32 = std::int32_t __attribute__((vector_size(kBytes)));                                             \
  using F32 = float __attribute__((vector_size(kBytes)));                                                    \
  template <class T>                                                                                         \
  SNELLEN_INLINE static Register raw(T a) {                                                                  \
    return reinterpret_cast<Register>(a);                                                                    \
  }                                                                                                          \
  SNELLEN_INLINE static S16 s16(Register a) {                                                                \
    return reinterpret_cast<S16>(a);                                                                         \
  }                                                                                                          \
  SNELLEN_INLINE static S32 s32(Register a) {                                                                \
    return reinterpret_cast<S32>(a);                                                                         \
  }                                                                                                          \
  /* (a * b) >> 16. No element may be -32768 in both. */                                                     \
  SNELLEN_INLINE static S16 multiply_high(S16 a, S16 b) {                                                    \
    return s16(MM(mulhi_epi16)(raw(a), raw(b)));                                                             \
  }                                                                                                          \
  /* Saturating. Each lane holds that lane of `a`, then that lane of `b`. */                                 \
  SNELLEN_INLINE static S16 narrow(S32 a, S32 b) {                                                           \
    return s16(MM(packs_epi32)(raw(a), raw(b)));                                                             \
  }                                                                                                          \
  SNELLEN_INLINE static U8 narrow(S16 a, S16 b) {                                                            \
    return reinterpret_cast<U8>(MM(packus_epi16)(raw(a), raw(b)));                                           \
  }                                                                                                          \
  /* The low and the high 8 bytes of each lane of `a`, alternating with those of `b`. */                     \
  SNELLEN_INLINE static VectorPair<U8> interleave_bytes(U8 a, U8 b) {                                        \
    return {reinterpret_cast<U8>(MM(unpacklo_epi8)(raw(a), raw(b))),                                         \
            reinterpret_cast<U8>(MM(unpackhi_epi8)(raw(a), raw(b)))};                                        \
  }                                                                                                          \
  /* sums[i] += a * w0 + b * w1 for quarter i of each lane. `weights` holds pairs of int16, (w0, w1). */     \
  SNELLEN_INLINE static void accumulate_bytes(S32* sums, U8 a, U8 b, S32 weights) {                          \
    const Register low = MM(unpacklo_epi8)(raw(a), raw(b));                                                  \
    const Register high = MM(unpackhi_epi8)(raw(a), raw(b));                                                 \
    sums[0] += s32(MM(madd_epi16)(MM(unpacklo_epi8)(low, Register{}), raw(weights)));                        \
    sums[1] += s32(MM(madd_epi16)(MM(unpackhi_epi8)(low, Register{}), raw(weights)));                        \
    sums[2] += s32(MM(madd_epi16)(MM(unpacklo_epi8)(high, Register{}), raw(weights)));                       \
    sums[3] += s32(MM(madd_epi16)(MM(unpackhi_epi8)(high, Register{}), raw(weights)));                       \
  }                                                                                                          \
  /* The weighted sum of four RGBX pixels: 0 and 1 in `pixels.first`, 2 and 3 in `pixels.second`. */         \
  SNELLEN_INLINE static S32 weigh_four_pixels(VectorPair<S16> pixels, S32 weights_0_2, S32 weights_1_3) {    \
    return s32(MM(madd_epi16)(MM(unpacklo_epi16)(raw(pixels.first), raw(pixels.second)),                     \
                              raw(weights_0_2))) +                                                           \
           s32(MM(madd_epi16)(MM(unpackhi_epi16)(raw(pixels.first), raw(pixels.second)), raw(weights_1_3))); \
  }                                                                                                          \
  /* Saturates the channels of the even and the odd pixels, and stores kBytes RGBX pixels. */                \
  SNELLEN_INLINE static void store_pixel_pairs(std::uint8_t* rgbx, VectorPair<S16> red,                      \
                                               VectorPair<S16> green, VectorPair<S16> blue) {                \
    const Register r = raw(narrow(red.first, red.second));                                                   \
    const Register g = raw(narrow(green.first, green.second));                                               \
    const Register b = raw(narrow(blue.first, blue.second));                                                 \
    const Register rg_even = MM(unpacklo_epi8)(r, g);                                                        \
    const Register rg_odd = MM(unpackhi_epi8)(r, g);                                                         \
    const Register rg[2] = {MM(unpacklo_epi16)(rg_even, rg_odd), MM(unpackhi_epi16)(rg_even, rg_odd)};       \
    const VectorPair<S16> bx = interleave_halves(b);                                                         \
    store_lanes(rgbx, 64, MM(unpacklo_epi16)(rg[0], raw(bx.first)));                                         \
    store_lanes(rgbx + 16, 64, MM(unpackhi_epi16)(rg[0], raw(bx.first)));                                    \
    store_lanes(rgbx + 32, 64, MM(unpacklo_epi16)(rg[1], raw(bx.second)));                                   \
    store_lanes(rgbx + 48, 64, MM(unpackhi_epi16)(rg[1], raw(bx.second)));                                   \
  }                                                                                                          \
  /* Stores the two halves that accumulate_bytes() or weigh_bytes() made of each lane, in their input's      \
   * order. */                                                                                               \
  SNELLEN_INLINE static void store_halves(std::int16_t* destination, VectorPair<S16> halves) {               \
    store_lanes(destination, 32, raw(halves.first));                                                         \
    store_lanes(destination + 8, 32, raw(halves.second));                                                    \
  }

struct Sse2PixelOps {
  static constexpr int kBytes = 16;
  using Register = __m128i;
#define SNELLEN_MM(name) _mm_##name
  SNELLEN_X86_PIXEL_OPS(SNELLEN_MM)
#undef SNELLEN_MM

  /// kBytes / 2 bytes, zero-extended.
  SNELLEN_INLINE static S16 load_widened(const std::uint8_t* source) {
    return s16(_mm_unpacklo_epi8(load_64(source), Register{}));
  }

  /// 16 bytes from each address.
  SNELLEN_INLINE static U8 load_lanes(const void* lane0, const void* /*lane1*/) {
    return load_unaligned<U8>(lane0);
  }

  /// 8 bytes from each address, in the low half of each lane.
  SNELLEN_INLINE static U8 load_half_lanes(const void* lane0, const void* /*lane1*/) {
    return reinterpret_cast<U8>(load_64(lane0));
  }

  SNELLEN_INLINE static S32 reverse(S32 a) { return s32(_mm_shuffle_epi32(raw(a), 0x1B)); }

  /// Each lane filled with the int32 at its address.
  SNELLEN_INLINE static S32 broadcast_lanes(const std::int32_t* lane0, const std::int32_t* /*lane1*/) {
    return S32{} + *lane0;
  }

  /// Reads two int32 for each lane. `first` is filled with that lane's first, and `second` with its second.
  SNELLEN_INLINE static VectorPair<S32> broadcast_pairs(const std::int32_t* source) {
    const Register pair = load_64(source);
    return {s32(_mm_shuffle_epi32(pair, 0x00)), s32(_mm_shuffle_epi32(pair, 0x55))};
  }

  /// As narrow(), but all of `a` precedes `b`.
  SNELLEN_INLINE static U8 narrow_in_order(S16 a, S16 b) { return narrow(a, b); }

  /// a * w0 + b * w1, for the low and the high half of each lane. `weights` holds pairs of bytes, (w0, w1),
  /// each at most 127 and with a sum of at most 128.
  SNELLEN_INLINE static VectorPair<S16> weigh_bytes(U8 a, U8 b, S16 weights) {
    const S16 w0 = weights & 0xFF;
    const S16 w1 = weights >> 8;
    return {
        s16(_mm_unpacklo_epi8(raw(a), Register{})) * w0 + s16(_mm_unpacklo_epi8(raw(b), Register{})) * w1,
        s16(_mm_unpackhi_epi8(raw(a), Register{})) * w0 + s16(_mm_unpackhi_epi8(raw(b), Register{})) * w1};
  }

  /// In each lane, the pixel at its address times w0, plus the next pixel times w1. Pixels are `pixel_stride`
  /// (3 or 4) samples apart, and 8 samples are read.
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::int16_t* lane0, const std::int16_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    return s32(
        _mm_madd_epi16(_mm_unpacklo_epi16(load_64(lane0), load_64(lane0 + pixel_stride)), raw(weights)));
  }
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    const Register pixels = _mm_unpacklo_epi8(load_32(lane0), load_32(lane0 + pixel_stride));
    return s32(_mm_madd_epi16(_mm_unpacklo_epi8(pixels, Register{}), raw(weights)));
  }

  /// kBytes / 4 pixels of three bytes, as RGBX. Reads up to 4 bytes past them.
  SNELLEN_INLINE static U8 load_rgb(const std::uint8_t* rgb) {
    const Register pairs = _mm_unpacklo_epi64(load_64(rgb), load_64(rgb + 6));
    return reinterpret_cast<U8>(select_bits(_mm_set1_epi64x(0xFFFFFFFF), pairs, _mm_slli_epi64(pairs, 8)));
  }

  /// Stores RGBX pixels as three bytes each. Overwrites up to 4 bytes past them.
  SNELLEN_INLINE static void store_rgb(std::uint8_t* rgb, U8 rgbx, bool swap_red_blue) {
    Register pixels = raw(rgbx);
    if (swap_red_blue)
      pixels = select_bits(_mm_set1_epi16(0xFF), _mm_shufflehi_epi16(_mm_shufflelo_epi16(pixels, 0xB1), 0xB1),
                           pixels);
    const Register pairs = select_bits(_mm_set1_epi64x(0xFFFFFF), pixels, _mm_srli_epi64(pixels, 8));
    const Register second_pair = _mm_unpackhi_epi64(pairs, pairs);
    std::memcpy(rgb, &pairs, 8);
    std::memcpy(rgb + 6, &second_pair, 8);
  }

 private:
  // GCC's _mm_loadu_si32 is incorrect before 11.3.
  SNELLEN_INLINE static Register load_32(const void* source) {
    return _mm_cvtsi32_si128(load_unaligned<std::int32_t>(source));
  }
  SNELLEN_INLINE static Register load_64(const void* source) {
    return _mm_set_epi64x(0, load_unaligned<std::int64_t>(source));
  }
  SNELLEN_INLINE static Register select_bits(Register mask, Register if_set, Register if_clear) {
    return (mask & if_set) | (~mask & if_clear);
  }

  /// Stores lane i at `destination` + i * `byte_stride`.
  SNELLEN_INLINE static void store_lanes(void* destination, int /*byte_stride*/, Register a) {
    store_vector(destination, a);
  }

  /// Interleaves the low and the high 8 bytes of each lane, into the low bytes of 16-bit elements.
  SNELLEN_INLINE static VectorPair<S16> interleave_halves(Register a) {
    const Register bytes = _mm_unpacklo_epi8(a, _mm_unpackhi_epi64(a, a));
    return {s16(_mm_unpacklo_epi8(bytes, bytes)), s16(_mm_unpackhi_epi8(bytes, bytes))};
  }
};

#ifdef __AVX2__
struct Avx2PixelOps {
  static constexpr int kBytes = 32;
  using Register = __m256i;
#define SNELLEN_MM(name) _mm256_##name
  SNELLEN_X86_PIXEL_OPS(SNELLEN_MM)
#undef SNELLEN_MM

  SNELLEN_INLINE static S16 load_widened(const std::uint8_t* source) {
    return s16(_mm256_cvtepu8_epi16(load_unaligned<__m128i>(source)));
  }

  SNELLEN_INLINE static U8 load_lanes(const void* lane0, const void* lane1) {
    return reinterpret_cast<U8>(_mm256_inserti128_si256(
        _mm256_castsi128_si256(load_unaligned<__m128i>(lane0)), load_unaligned<__m128i>(lane1), 1));
  }

  SNELLEN_INLINE static U8 load_half_lanes(const void* lane0, const void* lane1) {
    return reinterpret_cast<U8>(_mm256_blend_epi32(_mm256_set1_epi64x(load_unaligned<std::int64_t>(lane0)),
                                                   _mm256_set1_epi64x(load_unaligned<std::int64_t>(lane1)),
                                                   0xF0));
  }

  SNELLEN_INLINE static S32 reverse(S32 a) {
    return s32(_mm256_permutevar8x32_epi32(raw(a), _mm256_set_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
  }

  SNELLEN_INLINE static S32 broadcast_lanes(const std::int32_t* lane0, const std::int32_t* lane1) {
    return s32(_mm256_blend_epi32(_mm256_set1_epi32(*lane0), _mm256_set1_epi32(*lane1), 0xF0));
  }

  SNELLEN_INLINE static VectorPair<S32> broadcast_pairs(const std::int32_t* source) {
    const Register pairs = _mm256_cvtepu32_epi64(load_unaligned<__m128i>(source));
    return {s32(_mm256_shuffle_epi32(pairs, 0x00)), s32(_mm256_shuffle_epi32(pairs, 0xAA))};
  }

  SNELLEN_INLINE static U8 narrow_in_order(S16 a, S16 b) {
    return reinterpret_cast<U8>(_mm256_permute4x64_epi64(raw(narrow(a, b)), 0xD8));
  }

  SNELLEN_INLINE static VectorPair<S16> weigh_bytes(U8 a, U8 b, S16 weights) {
    return {s16(_mm256_maddubs_epi16(_mm256_unpacklo_epi8(raw(a), raw(b)), raw(weights))),
            s16(_mm256_maddubs_epi16(_mm256_unpackhi_epi8(raw(a), raw(b)), raw(weights)))};
  }

  SNELLEN_INLINE static S32 weigh_two_pixels(const std::int16_t* lane0, const std::int16_t* lane1,
                                             int pixel_stride, S32 weights) {
    const Register indices = pixel_stride == 3 ? make_indices(0x09080302'07060100, 0x0D0C0706'0B0A0504)
                                               : make_indices(0x0B0A0302'09080100, 0x0F0E0706'0D0C0504);
    return s32(_mm256_madd_epi16(_mm256_shuffle_epi8(raw(load_lanes(lane0, lane1)), indices), raw(weights)));
  }
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::uint8_t* lane0, const std::uint8_t* lane1,
                                             int pixel_stride, S32 weights) {
    const Register indices = pixel_stride == 3 ? make_indices(0x80048001'80038000, 0x80068003'80058002)
                                               : make_indices(0x80058001'80048000, 0x80078003'80068002);
    const Register pixels = raw(load_half_lanes(lane0, lane1));
    return s32(_mm256_madd_epi16(_mm256_shuffle_epi8(pixels, indices), raw(weights)));
  }

  SNELLEN_INLINE static U8 load_rgb(const std::uint8_t* rgb) {
    return reinterpret_cast<U8>(_mm256_shuffle_epi8(raw(load_lanes(rgb, rgb + 12)),
                                                    make_indices(0x80050403'80020100, 0x800B0A09'80080706)));
  }

  SNELLEN_INLINE static void store_rgb(std::uint8_t* rgb, U8 rgbx, bool swap_red_blue) {
    const Register indices = swap_red_blue ? make_indices(0x090A0405'06000102, 0x0C0D0E08)
                                           : make_indices(0x09080605'04020100, 0x0E0D0C0A);
    store_lanes(rgb, 12, _mm256_shuffle_epi8(raw(rgbx), indices));
  }

 private:
  /// The 16 byte indices of a shuffle, little-endian, in both lanes. 0x80 selects zero.
  SNELLEN_INLINE static Register make_indices(std::uint64_t low, std::uint64_t high) {
    return _mm256_set_epi64x(high, low, high, low);
  }

  SNELLEN_INLINE static void store_lanes(void* destination, int byte_stride, Register a) {
    store_vector(destination, _mm256_castsi256_si128(a));
    store_vector(static_cast<std::uint8_t*>(destination) + byte_stride, _mm256_extracti128_si256(a, 1));
  }

  SNELLEN_INLINE static VectorPair<S16> interleave_halves(Register a) {
    return {s16(_mm256_shuffle_epi8(a, make_indices(0x80098001'80088000, 0x800B8003'800A8002))),
            s16(_mm256_shuffle_epi8(a, make_indices(0x800D8005'800C8004, 0x800F8007'800E8006)))};
  }
};

/// The operations for the instruction-set tag `V`.
template <class V>
using PixelOps = std::conditional_t<(V::kLanes >= 8), Avx2PixelOps, Sse2PixelOps>;
#else
template <class V>
using PixelOps = Sse2PixelOps;
#endif

#undef SNELLEN_X86_PIXEL_OPS

}  // namespace snellen::detail
#endif
