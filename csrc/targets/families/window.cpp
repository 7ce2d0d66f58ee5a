#include "kernels/window/average.h"
#include "kernels/window/bilinear.h"
#include "kernels/window/family.h"
#include "kernels/window/maximum.h"
#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER

namespace fused_quant::targets {

using namespace kernels;

template <>
const WindowKernels& compiled<WindowKernels, Target::kIsa>() {
  using S = Target::Simd;
  static constexpr WindowKernels kKernels{maximum<S>, maximum_with_indices<S>, average<S>,
                                          bilinear<S>, bilinear_planes<S>};
  return kKernels;
}

}  // namespace fused_quant::targets
