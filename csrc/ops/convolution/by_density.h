// Choosing between a dense algorithm and the sparse one on each run, from a sample of the input.
// Both give the same bytes.
#pragma once

#include <memory>

#include "ops/convolution/problem.h"
#include "ops/operation.h"

namespace fused_quant::convolution {

constexpr int64_t kLeastSampledChannels = 16;

// `sparse` runs if less than `most_density` of the input differs from its zero point.
std::shared_ptr<const Operation> by_density(const Problem& problem,
                                            std::shared_ptr<const Operation> dense,
                                            std::shared_ptr<const Operation> sparse,
                                            double most_density);

}  // namespace fused_quant::convolution
