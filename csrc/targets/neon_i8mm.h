// NEON with products of matrices of bytes. Costs are llvm-mca's for a Neoverse N2 (a Cortex-A710).
#pragma once

#include "fused_quant/isa.h"
#include "kernels/convolution/deep_dots.h"
#include "simd/neon_i8mm.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct NeonI8mmTarget {
  static constexpr Isa kIsa = Isa::neon_i8mm;
  using Simd = simd::NeonI8mm;
  static constexpr float kCyclesPerOp = 0.5F;
  using ConvolutionDots =
      Dots<Use<kernels::MatrixDot<Simd>, 57, Rows<8, 8, 6, 4>>,
           Use<kernels::ByteDot<Simd, DType::int8>, 63, Rows<8, 8, 6, 4>, Rows<8, 4, 4, 4>>,
           Use<kernels::ByLaneDot<Simd, DType::int16>, 400, Rows<8, 6, 4, 4>>,
           Use<kernels::WordDot<Simd>, 210, Rows<>, Rows<4, 4, 3, 2>>,
           Use<kernels::FloatDot<Simd>, 51, Rows<8, 8, 6, 4>, Rows<4, 4, 4, 3>>>;
};

using Target = NeonI8mmTarget;

}  // namespace fused_quant::targets
