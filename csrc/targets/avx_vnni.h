// AVX-VNNI: 16 registers, with exact dot products of bytes and of words.
#pragma once

#include "fused_quant/isa.h"
#include "simd/avx_vnni.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct AvxVnniTarget {
  static constexpr Isa kIsa = Isa::avx_vnni;
  using Simd = simd::AvxVnni;
  static constexpr float kCyclesPerOp = 0.3F;
  using ConvolutionDots = Dots<Use<kernels::ByteDot<Simd>, 50, Rows<8, 6>, Rows<8, 4, 3, 3>>,
                               Use<kernels::WordDot<Simd>, 50, Rows<8, 6>, Rows<8, 4, 3, 3>>,
                               Use<kernels::FloatDot<Simd>, 50, Rows<8, 6>, Rows<4, 4, 3, 3>>>;
};

using Target = AvxVnniTarget;

}  // namespace fused_quant::targets
