// What the plans of pooling and resizing share.
#pragma once

#include <cstdint>

#include "ops/window/windowed.h"

namespace fused_quant {

// [N?, C, *spatial], where only the batch may be empty.
Result<CheckedOperand> check_spatial_input(const Operand& inp, int64_t spatial_axes);

// The result for an input whose spatial sizes become the problem's output sizes.
Result<CheckedOperand> check_window_output(const WindowProblem& problem, const Tensor& inp,
                                           const Output& out);

// Runs on bytes where the encodings allow, and otherwise on float32.
Result<Plan> plan_windowed(const WindowProblem& problem, const CheckedOperand& inp,
                           const CheckedOperand& out, const PlanOptions& options);

}  // namespace fused_quant
