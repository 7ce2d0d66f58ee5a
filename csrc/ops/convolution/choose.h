// Choosing the algorithm that the cost model expects to be fastest, among those that are exact.
#pragma once

#include <memory>
#include <optional>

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

struct SparseChoice {
  Choice choice;
  double most_density;  // The share of inputs other than 0 at which it stops being faster.
};

// The sparse algorithm, if the input could be a ReLU's and it would then often beat `dense`.
std::optional<SparseChoice> choose_sparse(const Problem& problem, const Filters& filters,
                                          const PlanOptions& options, const Choice& dense);

}  // namespace fused_quant::convolution
