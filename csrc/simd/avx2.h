// Traits for AVX2 with FMA and F16C. simd/portable.h says what each operation does.
#pragma once

#include <immintrin.h>

#include <cstdint>

#include "base/elements.h"
#include "simd/vector.h"

namespace fused_quant::simd {

struct Avx2 : UnmaskedRegisters<32> {
  template <class V>
  FQ_INLINE static __m256i raw(V value) {
    return as<__m256i>(value);
  }

  FQ_INLINE static I32 widen(const uint8_t* source) {
    return as<I32>(_mm256_cvtepu8_epi32(_mm_loadu_si64(source)));
  }
  FQ_INLINE static I32 widen(const int8_t* source) {
    return as<I32>(_mm256_cvtepi8_epi32(_mm_loadu_si64(source)));
  }
  FQ_INLINE static I32 widen(const uint16_t* source) {
    return as<I32>(_mm256_cvtepu16_epi32(load<__m128i>(source)));
  }
  FQ_INLINE static I32 widen(const int16_t* source) {
    return as<I32>(_mm256_cvtepi16_epi32(load<__m128i>(source)));
  }
  FQ_INLINE static I16 widen_to_words(const uint8_t* source) {
    return as<I16>(_mm256_cvtepu8_epi16(load<__m128i>(source)));
  }

  FQ_INLINE static F32 load_float16(const Float16* source) {
    return _mm256_cvtph_ps(load<__m128i>(source));
  }
  FQ_INLINE static void store_float16(Float16* destination, F32 value) {
    store(destination, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }

  FQ_INLINE static I32 round(F32 value) { return as<I32>(_mm256_cvtps_epi32(value)); }
  FQ_INLINE static F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }

  // Packs and unpacks work within each 128-bit half, so each needs one permutation as well.
  FQ_INLINE static I16 narrow_to_words(I32 a, I32 b) {
    return as<I16>(_mm256_permute4x64_epi64(_mm256_packs_epi32(raw(a), raw(b)), 0xD8));
  }
  FQ_INLINE static U8 narrow_to_bytes(I32 a, I32 b, I32 c, I32 d, I16 offset, bool adds = true) {
    __m256i low = _mm256_packs_epi32(raw(a), raw(b));
    __m256i high = _mm256_packs_epi32(raw(c), raw(d));
    if (adds) {
      low = _mm256_adds_epi16(low, raw(offset));
      high = _mm256_adds_epi16(high, raw(offset));
    }
    return as<U8>(permute(as<I32>(_mm256_packus_epi16(low, high)), I32{0, 4, 1, 5, 2, 6, 3, 7}));
  }

  FQ_INLINE static void interleave(I16 (&rows)[2]) {
    const __m256i a = _mm256_permute4x64_epi64(raw(rows[0]), 0xD8);
    const __m256i b = _mm256_permute4x64_epi64(raw(rows[1]), 0xD8);
    rows[0] = as<I16>(_mm256_unpacklo_epi16(a, b));
    rows[1] = as<I16>(_mm256_unpackhi_epi16(a, b));
  }
  FQ_INLINE static void interleave(U8 (&rows)[4]) {
    __m256i spread[4];
    unroll<4>([&](int i) FQ_INLINE_LAMBDA {
      spread[i] = raw(permute(as<I32>(rows[i]), I32{0, 2, 4, 6, 1, 3, 5, 7}));
    });
    const __m256i ab_low = _mm256_unpacklo_epi8(spread[0], spread[1]);
    const __m256i ab_high = _mm256_unpackhi_epi8(spread[0], spread[1]);
    const __m256i cd_low = _mm256_unpacklo_epi8(spread[2], spread[3]);
    const __m256i cd_high = _mm256_unpackhi_epi8(spread[2], spread[3]);
    rows[0] = as<U8>(_mm256_unpacklo_epi16(ab_low, cd_low));
    rows[1] = as<U8>(_mm256_unpackhi_epi16(ab_low, cd_low));
    rows[2] = as<U8>(_mm256_unpacklo_epi16(ab_high, cd_high));
    rows[3] = as<U8>(_mm256_unpackhi_epi16(ab_high, cd_high));
  }

  FQ_INLINE static I32 permute(I32 value, I32 index) {
    return as<I32>(_mm256_permutevar8x32_epi32(raw(value), raw(index)));
  }

  FQ_INLINE static U8 load_blocks(const std::byte* source, const int64_t (&offsets)[2]) {
    const __m256i low = _mm256_castsi128_si256(load<__m128i>(source + offsets[0]));
    return as<U8>(_mm256_inserti128_si256(low, load<__m128i>(source + offsets[1]), 1));
  }
  FQ_INLINE static void store_blocks(std::byte* destination, const int64_t (&offsets)[2],
                                     U8 value) {
    store(destination + offsets[0], _mm256_castsi256_si128(raw(value)));
    store(destination + offsets[1], _mm256_extracti128_si256(raw(value), 1));
  }
  FQ_INLINE static U8 shuffle_bytes(U8 table, U8 index) {
    return as<U8>(_mm256_shuffle_epi8(raw(table), raw(index)));
  }

  template <class U64>
  FQ_INLINE static U64 multiply_low_halves(U64 a, U64 b) {
    return as<U64>(_mm256_mul_epu32(raw(a), raw(b)));
  }

  FQ_INLINE static I32 dot_words(I32 sum, I32 a, I32 b) {
    return sum + as<I32>(_mm256_madd_epi16(raw(a), raw(b)));
  }
  // Sums of two products of unsigned bytes of `a` and signed bytes of `b`. It SATURATES at 16
  // bits, so it is exact only for weights that have been checked.
  FQ_INLINE static I16 multiply_byte_pairs(I32 a, I32 b) {
    return as<I16>(_mm256_maddubs_epi16(raw(a), raw(b)));
  }
};

}  // namespace fused_quant::simd
