// NEON: 32 registers, and a byte product that is exact only for weights above -128.
// Costs are llvm-mca's for a Cortex-A53, the commonest core without dot products.
#pragma once

#include "fused_quant/isa.h"
#include "kernels/convolution/deep_dots.h"
#include "simd/neon.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct NeonTarget {
  static constexpr Isa kIsa = Isa::neon;
  using Simd = simd::Neon;
  static constexpr float kCyclesPerOp = 1.0F;
  using ConvolutionDots =
      Dots<Use<kernels::SplitPairDot<Simd>, 540, Rows<4, 4, 4, 3>>,
           Use<kernels::SignedPairDot<Simd>, 625, Rows<>, Rows<4, 4, 3, 2>>,
           Use<kernels::ByLaneDot<Simd, DType::int16>, 690, Rows<8, 6, 4, 4>>,
           Use<kernels::WordDot<Simd>, 640, Rows<>, Rows<4, 4, 3, 2>>,
           Use<kernels::FloatDot<Simd>, 215, Rows<8, 8, 6, 4>, Rows<4, 4, 4, 3>>>;
};

using Target = NeonTarget;

}  // namespace fused_quant::targets
