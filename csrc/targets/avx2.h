// AVX2: 16 registers, and a byte product that is exact only for checked weights.
#pragma once

#include "fused_quant/isa.h"
#include "simd/avx2.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct Avx2Target {
  static constexpr Isa kIsa = Isa::avx2;
  using Simd = simd::Avx2;
  static constexpr float kCyclesPerOp = 0.3F;
  using ConvolutionDots = Dots<Use<kernels::WordDot<Simd>, 62, Rows<8, 6>, Rows<4, 4, 3, 3>>,
                               Use<kernels::PairDot<Simd, 1>, 103, Rows<8, 5>>,
                               Use<kernels::PairDot<Simd, 2>, 85, Rows<6, 3>>,
                               Use<kernels::PairDot<Simd, 4>, 75, Rows<6, 3>>,
                               Use<kernels::FloatDot<Simd>, 50, Rows<8, 6>, Rows<4, 4, 3, 3>>>;
};

using Target = Avx2Target;

}  // namespace fused_quant::targets
