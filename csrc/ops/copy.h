// Copying between any two sets of strides.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fused_quant/isa.h"
#include "ops/validate.h"

namespace fused_quant {

struct CopyAxis {
  int64_t size = 1;
  int64_t source_stride = 0;  // In bytes.
  int64_t destination_stride = 0;
};

// Unused axes keep size 1. Their order does not matter.
using CopyBox = std::array<CopyAxis, kMaxRank>;

// Copies elements of 1, 2, 4 or 8 bytes on the calling thread, without allocating. It merges axes,
// and moves whole runs or transposes tiles wherever the strides allow.
void copy_box(Isa isa, const CopyBox& box, int64_t element_bytes, const std::byte* source,
              std::byte* destination);

}  // namespace fused_quant
