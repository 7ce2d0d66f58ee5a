// Plain C++, with tiles that fit 16 vector registers.
#pragma once

#include "fused_quant/isa.h"
#include "simd/portable.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct PortableTarget {
  static constexpr Isa kIsa = Isa::portable;
  using Simd = simd::Portable;
  static constexpr float kCyclesPerOp = 0.4F;
  using ConvolutionDots = Dots<Use<kernels::WordDot<Simd>, 400, Rows<4, 3>, Rows<4, 2>>,
                               Use<kernels::FloatDot<Simd>, 70, Rows<4, 4>, Rows<4, 4>>>;
};

using Target = PortableTarget;

}  // namespace fused_quant::targets
