// Sharing one block of memory among buffers whose lifetimes are known.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fused_quant {

struct Allocation {
  int64_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;  // Inclusive, so a step's outputs never share memory with its inputs.
  int64_t offset = 0;
};

// Sets each offset, cache-aligned, and returns the size of the block. The largest go first, each
// to the lowest free address, so the small buffers of later layers stay in the same few cache
// lines.
int64_t assign_offsets(std::span<Allocation> allocations, size_t steps);

}  // namespace fused_quant
