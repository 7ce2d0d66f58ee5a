// Included ahead of the VNNI kernels, so that their real traits compile to AVX2 through SIMDe.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// What follows is missing from SIMDe 0.7.4.
namespace emulated {

template <class T, int Count>
struct Lanes {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent attribute from an alias.
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};

template <class To, class From, class Register>
static simde__m512i widen(Register value) {
  constexpr int kCount = 64 / sizeof(To);
  return __builtin_bit_cast(
      simde__m512i,
      __builtin_convertvector(__builtin_bit_cast(typename Lanes<From, kCount>::Type, value),
                              typename Lanes<To, kCount>::Type));
}

// Touches only the bytes that the mask names, as the instructions do.
static inline void copy_masked(void* destination, const void* source, uint64_t mask) {
  for (int i = 0; i < 64; ++i) {
    if ((mask >> i & 1U) != 0) {
      static_cast<char*>(destination)[i] = static_cast<const char*>(source)[i];
    }
  }
}

static inline simde__m512i merge_masked(simde__m512i value, uint64_t mask, const void* source) {
  copy_masked(&value, source, mask);
  return value;
}

static inline simde__m512i load_masked(uint64_t mask, const void* source) {
  return merge_masked(simde__m512i{}, mask, source);
}

template <class T>
static simde__m512i compress(uint64_t mask, simde__m512i value) {
  using All = typename Lanes<T, 64 / sizeof(T)>::Type;
  All kept{};
  for (size_t i = 0, count = 0; i < 64 / sizeof(T); ++i) {
    if ((mask >> i & 1U) != 0) kept[count++] = __builtin_bit_cast(All, value)[i];
  }
  return __builtin_bit_cast(simde__m512i, kept);
}

static inline void store_masked(void* destination, uint64_t mask, simde__m512i value) {
  copy_masked(destination, &value, mask);
}

// Applies an AVX2 conversion to each half of a register.
template <class Out, class HalfIn, class In, class Convert>
static Out by_halves(In value, Convert convert) {
  HalfIn halves[2];
  std::memcpy(halves, &value, sizeof(halves));
  const decltype(convert(halves[0])) results[2] = {convert(halves[0]), convert(halves[1])};
  return __builtin_bit_cast(Out, results);
}

}  // namespace emulated

#define _mm512_cvtepu8_epi16 emulated::widen<int16_t, uint8_t>
#define _mm512_cvtepu8_epi32 emulated::widen<int32_t, uint8_t>
#define _mm512_cvtepi8_epi32 emulated::widen<int32_t, int8_t>
#define _mm512_cvtepu16_epi32 emulated::widen<int32_t, uint16_t>
#define _mm512_cvtepi16_epi32 emulated::widen<int32_t, int16_t>
#define _mm512_maskz_loadu_epi8 emulated::load_masked
#define _mm512_mask_loadu_epi8 emulated::merge_masked
#define _mm512_maskz_compress_epi8 emulated::compress<uint8_t>
#define _mm512_maskz_compress_epi16 emulated::compress<uint16_t>
#define _mm512_mask_storeu_epi8 emulated::store_masked
#define _mm512_cvtps_epi32(value) \
  emulated::by_halves<simde__m512i, __m256>(value, [](__m256 v) { return _mm256_cvtps_epi32(v); })
#define _mm512_cvtph_ps(value) \
  emulated::by_halves<simde__m512, __m128i>(value, [](__m128i v) { return _mm256_cvtph_ps(v); })
#define _mm512_cvtps_ph(value, rounding) \
  emulated::by_halves<__m256i, __m256>(value, [](__m256 v) { return _mm256_cvtps_ph(v, rounding); })
#undef _mm512_madd_epi16  // SIMDe's alias takes a mask that the instruction has not.
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
