#include "ops/program/arena.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "base/buffer.h"

namespace fused_quant {
namespace {

using Range = std::pair<int64_t, int64_t>;

int64_t lowest_gap(std::vector<Range> taken, int64_t bytes) {
  std::ranges::sort(taken);
  int64_t offset = 0;
  for (const auto& [begin, end] : taken) {
    if (offset + bytes <= begin) break;
    offset = std::max(offset, end);
  }
  return offset;
}

}  // namespace

int64_t assign_offsets(std::span<Allocation> allocations, size_t steps) {
  std::vector<Allocation*> by_size;
  for (Allocation& allocation : allocations) by_size.push_back(&allocation);
  std::ranges::stable_sort(by_size, std::greater(), &Allocation::bytes);

  // Two lifetimes overlap only if one holds the other's first step.
  std::vector<std::vector<Range>> live_at(steps);
  std::vector<std::vector<Range>> born_at(steps);
  int64_t size = 0;
  for (Allocation* allocation : by_size) {
    std::vector<Range> taken = live_at[allocation->first_step];
    for (size_t step = allocation->first_step + 1; step <= allocation->last_step; ++step) {
      taken.insert(taken.end(), born_at[step].begin(), born_at[step].end());
    }
    const int64_t bytes = round_up(allocation->bytes, kCacheLine);
    allocation->offset = lowest_gap(std::move(taken), bytes);
    const Range range{allocation->offset, allocation->offset + bytes};
    born_at[allocation->first_step].push_back(range);
    for (size_t step = allocation->first_step; step <= allocation->last_step; ++step) {
      live_at[step].push_back(range);
    }
    size = std::max(size, range.second);
    if (size > kMaxBytes) break;  // The plan will be refused, and going on could overflow.
  }
  return size;
}

}  // namespace fused_quant
