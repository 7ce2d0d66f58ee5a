#pragma once

#include "fused_quant/isa.h"
#include "simd/avx512_vnni.h"

namespace fused_quant::targets {

struct Avx512VnniTarget {
  static constexpr Isa kIsa = Isa::avx512_vnni;
  using Simd = simd::Avx512Vnni;
};

using Target = Avx512VnniTarget;

}  // namespace fused_quant::targets
