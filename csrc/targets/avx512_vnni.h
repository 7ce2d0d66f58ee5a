// AVX-512 VNNI: 32 registers, with exact dot products of bytes and of words.
#pragma once

#include "fused_quant/isa.h"
#include "simd/avx512_vnni.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct Avx512VnniTarget {
  static constexpr Isa kIsa = Isa::avx512_vnni;
  using Simd = simd::Avx512Vnni;
  static constexpr float kCyclesPerOp = 0.3F;
  using ConvolutionDots =
      Dots<Use<kernels::ByteDot<Simd>, 50, Rows<8, 8, 8, 6>, Rows<8, 8, 4, 4>>,
           Use<kernels::WordDot<Simd>, 50, Rows<8, 8, 8, 6>, Rows<4, 4, 4, 4>>,
           Use<kernels::FloatDot<Simd>, 50, Rows<8, 8, 8, 6>, Rows<4, 4, 4, 4>>>;
};

using Target = Avx512VnniTarget;

}  // namespace fused_quant::targets
