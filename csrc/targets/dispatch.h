// From an instruction set to its compiled kernels.
//
// A family is a struct of function pointers and constants. Its file in targets/families/ is
// compiled once per instruction set, with that set's flags and with FUSED_QUANT_TARGET_HEADER
// naming the header that defines `targets::Target`. It specializes `compiled` for Target::kIsa.
// Code in those files must be a template over the traits or FQ_INLINE, standard library included:
// the linker keeps just one copy of an ordinary inline function, and it may be the AVX-512 one.
#pragma once

#include "fused_quant/isa.h"

namespace fused_quant::targets {

template <class Family, Isa>
const Family& compiled();

template <class Family, Isa First, Isa... Rest>
const Family& select(Isa isa) {
  if constexpr (sizeof...(Rest) > 0) {
    if (isa != First) return select<Family, Rest...>(isa);
  }
  return compiled<Family, First>();
}

// `isa` must be one of available_isas().
template <class Family>
const Family& kernels_for(Isa isa) {
  return select<Family, FUSED_QUANT_BUILT_ISAS>(isa);
}

}  // namespace fused_quant::targets
