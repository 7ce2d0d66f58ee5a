// Copying between any two sets of strides.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "fused_quant/isa.h"
#include "kernels/copy/family.h"
#include "ops/operation.h"
#include "ops/validate.h"

namespace fused_quant {

// Unused axes keep size 1. Their order does not matter.
using CopyBox = std::array<CopyAxis, kMaxRank>;

// Copies elements of 1, 2, 4 or 8 bytes on the calling thread, without allocating. It merges axes,
// and moves whole runs or transposes tiles wherever the strides allow. Source strides may be 0.
void copy_box(Isa isa, const CopyBox& box, int64_t element_bytes, const std::byte* source,
              std::byte* destination);

// A threaded copy between tensors of the same sizes and element size.
std::shared_ptr<Operation> make_copy(const Tensor& from, const Tensor& to, Isa isa, int threads);

// An operation with no inputs that sets every element of `to` to the one at `element`.
std::shared_ptr<const Operation> make_fill(const void* element, const Tensor& to, Isa isa,
                                           int threads);

}  // namespace fused_quant
