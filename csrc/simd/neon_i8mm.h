// Traits for NEON with dot products and products of small matrices of bytes.
#pragma once

#include "simd/neon_dot.h"

namespace fused_quant::simd {

struct NeonI8mm : NeonDot {
  // Lane 2i + j of `sum`, plus the eight products of half i of `a` and half j of `b`.
  FQ_INLINE static I32 multiply_matrices(I32 sum, I8 a, I8 b) { return vmmlaq_s32(sum, a, b); }
};

}  // namespace fused_quant::simd
