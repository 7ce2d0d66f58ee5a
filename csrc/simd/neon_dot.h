// Traits for NEON with exact dot products of signed bytes.
#pragma once

#include "simd/neon.h"

namespace fused_quant::simd {

struct NeonDot : Neon {
  using Neon::dot_by_lane;

  // Each lane of `sum`, plus the four products of the bytes in that lane.
  FQ_INLINE static I32 dot_bytes(I32 sum, I32 a, I32 b) {
    return vdotq_s32(sum, as<int8x16_t>(a), as<int8x16_t>(b));
  }
  // The same, with one four of `inputs` for every lane.
  template <int Lane>
  FQ_INLINE static I32 dot_by_lane(I32 sum, Vector<int8_t, 8> inputs, I8 weights) {
    return vdotq_lane_s32(sum, weights, inputs, Lane);
  }
};

}  // namespace fused_quant::simd
