#pragma once

#include "fused_quant/isa.h"
#include "simd/portable.h"

namespace fused_quant::targets {

struct PortableTarget {
  static constexpr Isa kIsa = Isa::portable;
  using Simd = simd::Portable;
};

using Target = PortableTarget;

}  // namespace fused_quant::targets
