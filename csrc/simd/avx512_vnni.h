// Traits for AVX-512 F, BW, DQ, VL and VNNI. simd/portable.h says what each operation does.
#pragma once

#include <immintrin.h>

#include <cstdint>

#include "base/elements.h"
#include "simd/vector.h"

namespace fused_quant::simd {

struct Avx512Vnni : Registers<64> {
  template <class V>
  FQ_INLINE static __m512i raw(V value) {
    return as<__m512i>(value);
  }
  FQ_INLINE static __mmask64 first_bytes(int64_t bytes) {
    return _bzhi_u64(~uint64_t{0}, static_cast<unsigned>(bytes));
  }

  FQ_INLINE static U8 load_partial(const void* source, int64_t bytes) {
    return as<U8>(_mm512_maskz_loadu_epi8(first_bytes(bytes), source));
  }
  FQ_INLINE static void store_partial(void* destination, U8 value, int64_t bytes) {
    _mm512_mask_storeu_epi8(destination, first_bytes(bytes), raw(value));
  }

  // Each touches only the bytes whose bits are set.
  FQ_INLINE static U8 load_masked(const void* source, uint64_t mask, U8 others) {
    return as<U8>(_mm512_mask_loadu_epi8(raw(others), mask, source));
  }
  FQ_INLINE static void store_masked(void* destination, uint64_t mask, U8 value) {
    _mm512_mask_storeu_epi8(destination, mask, raw(value));
  }

  FQ_INLINE static I32 widen(const uint8_t* source) {
    return as<I32>(_mm512_cvtepu8_epi32(load<__m128i>(source)));
  }
  FQ_INLINE static I32 widen(const int8_t* source) {
    return as<I32>(_mm512_cvtepi8_epi32(load<__m128i>(source)));
  }
  FQ_INLINE static I32 widen(const uint16_t* source) {
    return as<I32>(_mm512_cvtepu16_epi32(load<__m256i>(source)));
  }
  FQ_INLINE static I32 widen(const int16_t* source) {
    return as<I32>(_mm512_cvtepi16_epi32(load<__m256i>(source)));
  }
  FQ_INLINE static I16 widen_to_words(const uint8_t* source) {
    return as<I16>(_mm512_cvtepu8_epi16(load<__m256i>(source)));
  }

  FQ_INLINE static F32 load_float16(const Float16* source) {
    return _mm512_cvtph_ps(load<__m256i>(source));
  }
  FQ_INLINE static void store_float16(Float16* destination, F32 value) {
    store(destination, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }

  FQ_INLINE static I32 round(F32 value) { return as<I32>(_mm512_cvtps_epi32(value)); }
  FQ_INLINE static F32 multiply_add(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }

  // Packs and unpacks work within each 128-bit quarter, so each needs one permutation as well.
  FQ_INLINE static I32 transpose_lanes(I32 value) {
    return permute(value, I32{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
  }
  FQ_INLINE static I16 narrow_to_words(I32 a, I32 b) {
    return as<I16>(permute(as<I32>(_mm512_packs_epi32(raw(a), raw(b))),
                           I32{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15}));
  }
  // As narrow_to_bytes, but block b of the result comes from block b of each input.
  FQ_INLINE static U8 narrow_blocks_to_bytes(I32 a, I32 b, I32 c, I32 d, I16 offset, bool adds) {
    __m512i low = _mm512_packs_epi32(raw(a), raw(b));
    __m512i high = _mm512_packs_epi32(raw(c), raw(d));
    if (adds) {
      low = _mm512_adds_epi16(low, raw(offset));
      high = _mm512_adds_epi16(high, raw(offset));
    }
    return as<U8>(_mm512_packus_epi16(low, high));
  }
  FQ_INLINE static U8 narrow_to_bytes(I32 a, I32 b, I32 c, I32 d, I16 offset, bool adds = true) {
    return as<U8>(transpose_lanes(as<I32>(narrow_blocks_to_bytes(a, b, c, d, offset, adds))));
  }

  FQ_INLINE static void interleave(I16 (&rows)[2]) {
    const I32 order = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15};
    const __m512i a = raw(permute(as<I32>(rows[0]), order));
    const __m512i b = raw(permute(as<I32>(rows[1]), order));
    rows[0] = as<I16>(_mm512_unpacklo_epi16(a, b));
    rows[1] = as<I16>(_mm512_unpackhi_epi16(a, b));
  }
  // As interleave, but within each block.
  template <class V>
  FQ_INLINE static void interleave_blocks(U8 a, U8 b, U8 c, U8 d, V (&mixed)[4]) {
    const __m512i ab_low = _mm512_unpacklo_epi8(raw(a), raw(b));
    const __m512i ab_high = _mm512_unpackhi_epi8(raw(a), raw(b));
    const __m512i cd_low = _mm512_unpacklo_epi8(raw(c), raw(d));
    const __m512i cd_high = _mm512_unpackhi_epi8(raw(c), raw(d));
    mixed[0] = as<V>(_mm512_unpacklo_epi16(ab_low, cd_low));
    mixed[1] = as<V>(_mm512_unpackhi_epi16(ab_low, cd_low));
    mixed[2] = as<V>(_mm512_unpacklo_epi16(ab_high, cd_high));
    mixed[3] = as<V>(_mm512_unpackhi_epi16(ab_high, cd_high));
  }
  FQ_INLINE static void interleave(U8 (&rows)[4]) {
    const auto spread = [&](int i)
                            FQ_INLINE_LAMBDA { return as<U8>(transpose_lanes(as<I32>(rows[i]))); };
    interleave_blocks(spread(0), spread(1), spread(2), spread(3), rows);
  }

  FQ_INLINE static I32 permute(I32 value, I32 index) {
    return as<I32>(_mm512_permutexvar_epi32(raw(index), raw(value)));
  }

  FQ_INLINE static I32 load_half_twice(const void* source) {
    return as<I32>(_mm512_broadcast_i64x4(load<__m256i>(source)));
  }
  FQ_INLINE static I32 blend_halves(I32 low, I32 high) {
    return as<I32>(_mm512_mask_blend_epi32(0xFF00, raw(low), raw(high)));
  }
  // From (a0 a1, b0 b1) to (a0 b0, a1 anything).
  FQ_INLINE static void exchange_halves(I32& a, I32& b) {
    const I32 lows =
        __builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23);
    b = __builtin_shufflevector(a, a, 8, 9, 10, 11, 12, 13, 14, 15, 8, 9, 10, 11, 12, 13, 14, 15);
    a = lows;
  }

  FQ_INLINE static U8 load_blocks(const std::byte* source, const int64_t (&offsets)[4]) {
    __m512i value = _mm512_castsi128_si512(load<__m128i>(source + offsets[0]));
    value = _mm512_inserti32x4(value, load<__m128i>(source + offsets[1]), 1);
    value = _mm512_inserti32x4(value, load<__m128i>(source + offsets[2]), 2);
    return as<U8>(_mm512_inserti32x4(value, load<__m128i>(source + offsets[3]), 3));
  }
  FQ_INLINE static void store_blocks(std::byte* destination, const int64_t (&offsets)[4],
                                     U8 value) {
    store(destination + offsets[0], _mm512_castsi512_si128(raw(value)));
    store(destination + offsets[1], _mm512_extracti32x4_epi32(raw(value), 1));
    store(destination + offsets[2], _mm512_extracti32x4_epi32(raw(value), 2));
    store(destination + offsets[3], _mm512_extracti32x4_epi32(raw(value), 3));
  }
  FQ_INLINE static U8 shuffle_bytes(U8 table, U8 index) {
    return as<U8>(_mm512_shuffle_epi8(raw(table), raw(index)));
  }

  // Cascade Lake has VNNI without VBMI, so only this one function may use it.
  FQ_INLINE static bool can_look_up() { return __builtin_cpu_supports("avx512vbmi"); }
  [[gnu::target("avx512vbmi")]] static void look_up(const uint8_t* table, const uint8_t* source,
                                                    uint8_t* destination, int64_t count) {
    const __m512i parts[4] = {load<__m512i>(table), load<__m512i>(table + 64),
                              load<__m512i>(table + 128), load<__m512i>(table + 192)};
    for (int64_t i = 0; i < count; i += kBytes) {
      const bool whole = count - i >= kBytes;
      const __m512i index = raw(whole ? load<U8>(source + i) : load_partial(source + i, count - i));
      const U8 value = as<U8>(_mm512_mask_blend_epi8(
          _mm512_movepi8_mask(index), _mm512_permutex2var_epi8(parts[0], index, parts[1]),
          _mm512_permutex2var_epi8(parts[2], index, parts[3])));
      whole ? store(destination + i, value) : store_partial(destination + i, value, count - i);
    }
  }

  // Likewise for VBMI2. Lists the bytes that are not 0, and their places times `scale`, writing up
  // to a vector too many of each. It also ORs the bytes into `any`, and returns their number.
  FQ_INLINE static bool can_list_nonzeros() { return __builtin_cpu_supports("avx512vbmi2"); }
  [[gnu::target("avx512vbmi2")]] static uint32_t list_nonzeros(const std::byte* source,
                                                               int64_t count, uint16_t scale,
                                                               uint8_t* values, uint16_t* places,
                                                               U8* any) {
    U16 place = U16{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                    16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31} *
                scale;
    uint32_t listed = 0;
    for (int64_t i = 0; i < count; i += kBytes) {
      const __m512i bytes = raw(load_partial(source + i, min<int64_t>(count - i, kBytes)));
      *any++ |= as<U8>(bytes);
      const uint64_t mask = _mm512_test_epi8_mask(bytes, bytes);
      store(values + listed, _mm512_maskz_compress_epi8(mask, bytes));
      for (int shift = 0; shift < 64; shift += 32, place += static_cast<uint16_t>(32 * scale)) {
        const auto half = static_cast<uint32_t>(mask >> shift);
        store(places + listed, _mm512_maskz_compress_epi16(half, raw(place)));
        listed += __builtin_popcount(half);
      }
    }
    return listed;
  }

  template <class U64>
  FQ_INLINE static U64 multiply_low_halves(U64 a, U64 b) {
    return as<U64>(_mm512_mul_epu32(raw(a), raw(b)));
  }

  FQ_INLINE static I32 multiply_word_pairs(I32 a, I32 b) {
    return as<I32>(_mm512_madd_epi16(raw(a), raw(b)));
  }
  FQ_INLINE static I32 dot_words(I32 sum, I32 a, I32 b) {
    return as<I32>(_mm512_dpwssd_epi32(raw(sum), raw(a), raw(b)));
  }
  // Each lane of `sum`, plus four products of unsigned bytes of `a` and signed bytes of `b`.
  FQ_INLINE static I32 dot_bytes(I32 sum, I32 a, I32 b) {
    return as<I32>(_mm512_dpbusd_epi32(raw(sum), raw(a), raw(b)));
  }
};

}  // namespace fused_quant::simd
