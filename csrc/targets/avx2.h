#pragma once

#include "fused_quant/isa.h"
#include "simd/avx2.h"

namespace fused_quant::targets {

struct Avx2Target {
  static constexpr Isa kIsa = Isa::avx2;
  using Simd = simd::Avx2;
};

using Target = Avx2Target;

}  // namespace fused_quant::targets
