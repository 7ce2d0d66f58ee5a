#include "kernels/npu/ascend.h"
#include "kernels/npu/elementwise.h"
#include "kernels/npu/family.h"
#include "kernels/npu/rescale.h"
#include "kernels/npu/window.h"
#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER

namespace fused_quant::targets {

using namespace kernels;

template <>
const NpuKernels& compiled<NpuKernels, Target::kIsa>() {
  using S = Target::Simd;
  static constexpr NpuKernels kKernels{.rescale = rescale_run<S>,
                                       .clamp = clamp_run<S, false>,
                                       .negate = clamp_run<S, true>,
                                       .multiply = multiply_run<S>,
                                       .shift_right = shift_right_run<S>,
                                       .interpolate = interpolate_run<S>,
                                       .join_bytes = join_bytes_run<S>,
                                       .scale_to_bytes = scale_to_bytes<S, false>,
                                       .scale_to_bytes_uniformly = scale_to_bytes<S, true>,
                                       .finish_sums = finish_sums<S>,
                                       .maximum = integer_maximum<S>,
                                       .average = rescaled_average<S>,
                                       .bilinear = integer_bilinear<S>};
  return kKernels;
}

}  // namespace fused_quant::targets
