#pragma once

#include "fused_quant/isa.h"
#include "simd/avx_vnni.h"

namespace fused_quant::targets {

struct AvxVnniTarget {
  static constexpr Isa kIsa = Isa::avx_vnni;
  using Simd = simd::AvxVnni;
};

using Target = AvxVnniTarget;

}  // namespace fused_quant::targets
