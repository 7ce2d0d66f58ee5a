// Applying an elementwise formula to checked operands.
#pragma once

#include <memory>
#include <vector>

#include "kernels/elementwise/family.h"
#include "ops/operation.h"
#include "ops/validate.h"

namespace fused_quant {

struct ElementwiseProblem {
  kernels::Formula formula;
  std::vector<CheckedOperand> inputs;  // One or two, which broadcast to the output's sizes.
  CheckedOperand output;
  float alpha = 1;
};

// Picks the fastest kernel. All give the bytes of make_float_elementwise.
Result<std::shared_ptr<const Operation>> make_elementwise(const ElementwiseProblem& problem,
                                                          Isa isa, int threads);

// Dequantizes, computes in float32 and quantizes. It takes any encodings.
std::shared_ptr<const Operation> make_float_elementwise(const ElementwiseProblem& problem, Isa isa,
                                                        int threads);

}  // namespace fused_quant
