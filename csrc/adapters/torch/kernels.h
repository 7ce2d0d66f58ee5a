// The CPU kernels behind torch.ops.fused_quant.
#pragma once

#include <cstddef>
#include <vector>

#include "adapters/torch/stack.h"
#include "fused_quant/boxed.h"

namespace fused_quant::torch {

// Registers `op` and its `.out` overload, whose schemas must be defined already. `parameters` are
// those of `.out`, and the last `results` of them are written.
void register_kernels(const Operator& op, std::vector<Parameter> parameters, size_t results);

}  // namespace fused_quant::torch
