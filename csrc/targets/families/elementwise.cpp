#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/family.h"
#include "kernels/elementwise/quantize.h"
#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER

namespace fused_quant::targets {

using namespace kernels;

template <>
const ElementwiseKernels& compiled<ElementwiseKernels, Target::kIsa>() {
  using S = Target::Simd;
  static constexpr ElementwiseKernels kKernels{dequantize_run<S>, quantize_run<S>, compute_run<S>,
                                               combine_bytes<S>, look_up_bytes<S>};
  return kKernels;
}

}  // namespace fused_quant::targets
