// Cutting a convolution into tasks, and what it then costs.
#pragma once

#include <cstdint>

#include "fused_quant/plan.h"
#include "ops/convolution/algorithm.h"

namespace fused_quant::convolution {

struct Tiling {
  Extent box;
  Extent boxes;    // Along each axis.
  int64_t splits;  // Of the panels.
  int workers;
  double cycles;  // Until the last worker is done.

  int64_t tasks() const { return volume(boxes) * splits; }
};

// The largest box that the algorithm's share of cache allows, made smaller or split by channels
// where that lets the threads finish sooner.
Tiling choose_tiling(const Algorithm& algorithm, const PlanOptions& options);

}  // namespace fused_quant::convolution
