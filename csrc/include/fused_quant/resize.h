// Resizing the last two or three axes of [N?, C, *spatial], with ATen's coordinates.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// Exactly one of the two lists is given, with one value per spatial axis or one for all.
struct ResizeOptions {
  int64_t spatial_axes = 2;
  std::optional<Dims> output_size;
  std::optional<std::vector<double>> scale_factors;
  bool align_corners = false;  // Bilinear only.
};

Result<Plan> plan_upsample_nearest(const Operand& inp, const ResizeOptions& resize,
                                   const Output& out, const PlanOptions& options = {});

// Two spatial axes.
Result<Plan> plan_upsample_bilinear(const Operand& inp, const ResizeOptions& resize,
                                    const Output& out, const PlanOptions& options = {});

}  // namespace fused_quant
