#include "kernels/copy/family.h"
#include "kernels/copy/runs.h"
#include "kernels/copy/transpose.h"
#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER

namespace fused_quant::targets {

using namespace kernels;

template <>
const CopyKernels& compiled<CopyKernels, Target::kIsa>() {
  using S = Target::Simd;
  static constexpr CopyKernels kKernels{copy_runs<S>, fill_runs<S>, transpose<S>};
  return kKernels;
}

}  // namespace fused_quant::targets
