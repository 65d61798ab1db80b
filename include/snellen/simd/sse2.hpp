// The primitives of SSE2, which every x86-64 CPU has.
#pragma once

#include "snellen/simd/vectors.hpp"

namespace snellen::detail::simd {

struct Sse2 : Vectors<xsimd::sse2, xsimd::sse2> {
  using Accumulator = std::int32_t __attribute__((vector_size(16)));

  static constexpr Isa kIsa = Isa::sse2;
  static constexpr GemmTile kFp32Tile{3};
  static constexpr GemmTile kInt16Tile{3};

  SNELLEN_INLINE static FloatVector fma(FloatVector a, FloatVector b, FloatVector c) { return a * b + c; }
  SNELLEN_INLINE static IntVector round_to_int(FloatVector a) { return _mm_cvtps_epi32(a); }

  SNELLEN_INLINE static float reduce_sum(FloatVector a) {
    const __m128 pairs = _mm_add_ps(a, _mm_movehl_ps(a, a));
    return _mm_cvtss_f32(_mm_add_ss(pairs, _mm_shuffle_ps(pairs, pairs, 1)));
  }

  SNELLEN_INLINE static float reduce_max(FloatVector a) {
    const __m128 pairs = _mm_max_ps(a, _mm_movehl_ps(a, a));
    return _mm_cvtss_f32(_mm_max_ss(pairs, _mm_shuffle_ps(pairs, pairs, 1)));
  }

  SNELLEN_INLINE static FloatVector add_to_exponent(FloatVector a, IntVector increment) {
    return _mm_castsi128_ps(_mm_add_epi32(_mm_castps_si128(a), _mm_slli_epi32(increment, 23)));
  }

  SNELLEN_INLINE static IntVector load_u8(const std::uint8_t* source) {
    const __m128i zero = _mm_setzero_si128();
    return _mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(load_unaligned<int>(source)), zero), zero);
  }

  SNELLEN_INLINE static void store_u8(std::uint8_t* destination, IntVector a) {
    const __m128i shorts = _mm_packs_epi32(a, a);
    const int bytes = _mm_cvtsi128_si32(_mm_packus_epi16(shorts, shorts));
    std::memcpy(destination, &bytes, sizeof bytes);
  }

  SNELLEN_INLINE static void store_s16_block(std::uint8_t* destination, const IntVector (&a)[4]) {
    auto* const output = reinterpret_cast<__m128i*>(destination);
    _mm_storeu_si128(output, _mm_packs_epi32(a[0], a[1]));
    _mm_storeu_si128(output + 1, _mm_packs_epi32(a[2], a[3]));
  }

  SNELLEN_INLINE static void widen_u8_block(const std::uint8_t* source, const std::uint8_t* zero_point,
                                            std::uint8_t* destination) {
    const __m128i zero = _mm_setzero_si128();
    const __m128i a = _mm_loadu_si128(reinterpret_cast<const __m128i*>(source));
    const __m128i b = _mm_loadu_si128(reinterpret_cast<const __m128i*>(zero_point));
    auto* const output = reinterpret_cast<__m128i*>(destination);
    _mm_storeu_si128(output, _mm_sub_epi16(_mm_unpacklo_epi8(a, zero), _mm_unpacklo_epi8(b, zero)));
    _mm_storeu_si128(output + 1, _mm_sub_epi16(_mm_unpackhi_epi8(a, zero), _mm_unpackhi_epi8(b, zero)));
  }

  SNELLEN_INLINE static Accumulator dot_int16(Accumulator accumulator, IntVector input, IntVector weights) {
    return accumulator + reinterpret_cast<Accumulator>(_mm_madd_epi16(input, weights));
  }
};

}  // namespace snellen::detail::simd
