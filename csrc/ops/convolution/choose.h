// Choosing the algorithm that the cost model expects to be fastest, among those that are exact.
#pragma once

#include <memory>

#include "ops/convolution/algorithm.h"
#include "ops/convolution/tiling.h"

namespace fused_quant::convolution {

struct Choice {
  std::shared_ptr<const Algorithm> algorithm;  // Prepared.
  Tiling tiling;
};

// The sums are integers unless the problem's input is float32.
Result<Choice> choose(const Problem& problem, const Filters& filters, Isa isa,
                      const PlanOptions& options);

}  // namespace fused_quant::convolution
