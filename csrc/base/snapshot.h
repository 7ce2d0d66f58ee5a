// Copying a tensor's bytes, and later checking that they have not changed.
#pragma once

#include <cstddef>

#include "fused_quant/plan.h"

namespace fused_quant {

// Copies the elements to `memory`, densely and in the order in which they lie, and describes the
// copy.
Tensor snapshot(const Tensor& tensor, std::byte* memory);

// Whether a snapshot taken now would equal the one in `memory`.
bool matches_snapshot(const Tensor& tensor, const std::byte* memory, const Threads& threads);

}  // namespace fused_quant
