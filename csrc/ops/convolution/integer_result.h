// Convolutions whose results come from their sums by integer arithmetic alone.
#pragma once

#include <cstdint>
#include <memory>

#include "base/buffer.h"
#include "fused_quant/convolution.h"
#include "kernels/convolution/table.h"
#include "ops/validate.h"

namespace fused_quant::convolution {

// Takes the place of the float formula. It is an interface so that programs which never use it
// link none of its kernels.
class IntegerResult {
 public:
  virtual ~IntegerResult() = default;

  // Stores the results for a panel of int32 or int64 sums.
  virtual void finish(const kernels::FinishJob& job, int64_t first_channel) const = 0;
  // Whether fixed_point() is exact for a channel whose sums are no further than `bound` from 0.
  virtual bool fits_fixed_point(int64_t channel, double bound) const = 0;
  virtual const kernels::FixedPoint& fixed_point() const = 0;
  virtual const kernels::FixedPointKernels& byte_kernels() const = 0;
};

// Both operands have a scale of 1, and the output may be int64.
struct IntegerOutput {
  CheckedOperand out;
  std::shared_ptr<const IntegerResult> result;
};

// Channels are the last axis, whatever the form of the weights. `before` replaces their padding on
// each spatial axis, and may be negative; the output's sizes settle the padding at the far end.
Result<Plan> plan_integer_convolution(const CheckedOperand& inp, const Weights& weights,
                                      const Buffer<double>& bias, const Dims& before,
                                      const IntegerOutput& output, const PlanOptions& options);

// Bytes or int16 times bytes, with sizes that have been checked.
Result<Plan> plan_integer_bmm(const CheckedOperand& inp, const CheckedOperand& other,
                              const IntegerOutput& output, const PlanOptions& options);

}  // namespace fused_quant::convolution
