// Folding steps into the producers of their inputs.
#pragma once

#include <vector>

#include "fused_quant/program.h"

namespace fused_quant {

// Applies Operation::followed_by wherever a temporary has one writer and one reader. The merged
// step takes the reader's turn, by when all the reader's other inputs are ready.
std::vector<ProgramStep> merge_steps(std::vector<ProgramStep> steps);

}  // namespace fused_quant
