// NEON with dot products of bytes. Costs are llvm-mca's for a Neoverse N1 (a Cortex-A76).
#pragma once

#include "fused_quant/isa.h"
#include "kernels/convolution/deep_dots.h"
#include "simd/neon_dot.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct NeonDotTarget {
  static constexpr Isa kIsa = Isa::neon_dot;
  using Simd = simd::NeonDot;
  static constexpr float kCyclesPerOp = 0.5F;
  using ConvolutionDots =
      Dots<Use<kernels::ByLaneDot<Simd, DType::int8>, 101, Rows<8, 8, 6, 4>>,
           Use<kernels::ByteDot<Simd, DType::int8>, 63, Rows<8, 8, 6, 4>, Rows<8, 4, 4, 4>>,
           Use<kernels::ByLaneDot<Simd, DType::int16>, 400, Rows<8, 6, 4, 4>>,
           Use<kernels::WordDot<Simd>, 250, Rows<>, Rows<4, 4, 3, 2>>,
           Use<kernels::FloatDot<Simd>, 51, Rows<8, 8, 6, 4>, Rows<4, 4, 4, 3>>>;
};

using Target = NeonDotTarget;

}  // namespace fused_quant::targets
