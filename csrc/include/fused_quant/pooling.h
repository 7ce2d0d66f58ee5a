// Pooling over the last two or three axes of [N?, C, *spatial], with ATen's shapes.
#pragma once

#include <cstdint>
#include <optional>

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// Each list has one value per spatial axis, or one for all.
struct PoolOptions {
  int64_t spatial_axes = 2;
  Dims kernel_size;
  Dims stride;  // Empty for kernel_size.
  Dims padding = {0};
  Dims dilation = {1};
  bool ceil_mode = false;
  bool count_include_pad = true;            // Averages only.
  std::optional<int64_t> divisor_override;  // Averages only.
};

Result<Plan> plan_max_pool(const Operand& inp, const PoolOptions& pool, const Output& out,
                           const PlanOptions& options = {});

// The second output holds the int64 position of each window's first maximum within its plane. By
// default it is channels-last if `inp` is, else contiguous.
Result<Plan> plan_max_pool_with_indices(const Operand& inp, const PoolOptions& pool,
                                        const Output& out,
                                        const std::optional<Dims>& indices_strides = {},
                                        const PlanOptions& options = {});

// Two spatial axes. The plan's inputs are `inp` and the int64 `indices`; a run fails before it
// writes anything if one of them is out of range.
Result<Plan> plan_max_unpool(const Operand& inp, const Tensor& indices, const Dims& output_size,
                             const Output& out, const PlanOptions& options = {});

Result<Plan> plan_avg_pool(const Operand& inp, const PoolOptions& pool, const Output& out,
                           const PlanOptions& options = {});

// `output_size` has one value per spatial axis, or one for all.
Result<Plan> plan_adaptive_avg_pool(const Operand& inp, int64_t spatial_axes,
                                    const Dims& output_size, const Output& out,
                                    const PlanOptions& options = {});

}  // namespace fused_quant
