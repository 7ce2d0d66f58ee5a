// Operators that work element by element: quantize(f(dequantize(inputs))).
#pragma once

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// Quantizes, dequantizes or requantizes: any stored type, qparams and strides to any other.
Result<Plan> plan_convert(const Operand& inp, const Output& out, const PlanOptions& options = {});

// inp + alpha * other, and inp * other. They broadcast, and both operands are inputs of the plan.
// By default the result is channels-last if the first operand of its shape is, else contiguous.
Result<Plan> plan_add(const Operand& inp, const Operand& other, double alpha, const Output& out,
                      const PlanOptions& options = {});
Result<Plan> plan_mul(const Operand& inp, const Operand& other, const Output& out,
                      const PlanOptions& options = {});

Result<Plan> plan_relu(const Operand& inp, const Output& out, const PlanOptions& options = {});
Result<Plan> plan_hardswish(const Operand& inp, const Output& out, const PlanOptions& options = {});

// table[i] is the result for the i-th smallest value of inp's 8- or 16-bit type. The plan's one
// input is `inp`; the table is read now.
Result<Plan> plan_lookup_table(const Operand& inp, const Operand& table, const Output& out,
                               const PlanOptions& options = {});

}  // namespace fused_quant
