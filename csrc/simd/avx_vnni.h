// Traits for AVX2 with the 256-bit dot products of AVX-VNNI.
#pragma once

#include "simd/avx2.h"

namespace fused_quant::simd {

struct AvxVnni : Avx2 {
  FQ_INLINE static I32 dot_words(I32 sum, I32 a, I32 b) {
    return as<I32>(_mm256_dpwssd_avx_epi32(raw(sum), raw(a), raw(b)));
  }
  // Each lane of `sum`, plus four products of unsigned bytes of `a` and signed bytes of `b`.
  FQ_INLINE static I32 dot_bytes(I32 sum, I32 a, I32 b) {
    return as<I32>(_mm256_dpbusd_avx_epi32(raw(sum), raw(a), raw(b)));
  }
};

}  // namespace fused_quant::simd
