// Quantization in the multiply form that Ascend NPUs use.
#pragma once

#include <cstdint>

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant::ascend {

// rint breaks ties to even, and round away from zero.
enum class RoundMode : uint8_t { rint, round, floor, ceil, trunc };

struct Quantize {
  RoundMode round_mode = RoundMode::rint;
  // The operands, the product and the sum are each rounded to this float type.
  DType precision = DType::float32;
  // If not 0, one scale and offset serve this many adjacent indices of `axis`.
  int64_t group_size = 0;
  int64_t axis = -1;
};

// round(x * scale + offset), saturated to contiguous int8. NaN gives -128. All three tensors are
// float32, float16 or bfloat16, and are the plan's inputs; the last two broadcast to x's sizes.
Result<Plan> plan_quantize(const Tensor& x, const Tensor& scale, const Tensor& offset,
                           const Quantize& quantize = {}, const PlanOptions& options = {});

}  // namespace fused_quant::ascend
