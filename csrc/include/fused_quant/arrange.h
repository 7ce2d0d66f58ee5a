// Operators that only move values, requantizing them on the way if need be.
#pragma once

#include <cstdint>
#include <span>

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// Every tensor is an input of the plan, and has qparams of its own.
Result<Plan> plan_cat(std::span<const Operand> tensors, int64_t dim, const Output& out,
                      const PlanOptions& options = {});

enum class PadMode : uint8_t { constant, reflect, replicate, circular };

struct PadOptions {
  Dims pad;  // (before, after) pairs, starting from the last axis. Negative values crop.
  PadMode mode = PadMode::constant;
  double value = 0;  // A real number, for PadMode::constant.
};

Result<Plan> plan_pad(const Operand& inp, const PadOptions& padding, const Output& out,
                      const PlanOptions& options = {});

}  // namespace fused_quant
