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

// Sets each offset, cache-aligned, and returns the size of the block. The largest buffers go first,
// each to the middle of the first slot that is free for its lifetime. So the small buffers of later
// layers reuse the same few cache lines, and two threads that halve each buffer keep to their own.
int64_t assign_offsets(std::span<Allocation> allocations);

}  // namespace fused_quant
