// Reads the stretch of operators that python/fused_quant/executorch/blob.py writes and specifies.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fused_quant/fused_quant.h"

namespace fused_quant::et {

struct Stretch {
  Plan plan;
  bool per_sample;  // The plan takes a batch of 1, and runs once for each sample.
  std::vector<std::vector<std::byte>> operands;  // The constants that the plan reads as it runs.
};

// Packs the weights. The result does not refer to the blob.
Result<Stretch> load_stretch(std::span<const std::byte> blob, const PlanOptions& options);

}  // namespace fused_quant::et
