#include "ops/program/arena.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "base/buffer.h"

namespace fused_quant {
namespace {

// Memory that buffers use in turn.
struct Slot {
  int64_t offset;
  int64_t bytes;
  std::map<size_t, size_t> lifetimes;  // The first step of each, by its last.

  bool is_free_for(const Allocation& allocation) const {
    const auto next = lifetimes.lower_bound(allocation.first_step);
    return next == lifetimes.end() || next->second > allocation.last_step;
  }
};

}  // namespace

int64_t assign_offsets(std::span<Allocation> allocations) {
  std::vector<Allocation*> by_size;
  for (Allocation& allocation : allocations) by_size.push_back(&allocation);
  std::ranges::stable_sort(by_size, std::greater(), &Allocation::bytes);

  std::vector<Slot> slots;
  WorkspaceLayout layout;
  for (Allocation* allocation : by_size) {
    if (layout.size() > kMaxBytes) break;  // The plan will be refused, and more could overflow.
    auto slot = std::ranges::find_if(
        slots, [&](const Slot& each) { return each.is_free_for(*allocation); });
    if (slot == slots.end()) {
      slot = slots.insert(slot, {layout.reserve(allocation->bytes), allocation->bytes});
    }
    slot->lifetimes.emplace(allocation->last_step, allocation->first_step);
    const int64_t spare_lines = (slot->bytes - allocation->bytes) / kCacheLine;
    allocation->offset = slot->offset + spare_lines / 2 * kCacheLine;
  }
  return layout.size();
}

}  // namespace fused_quant
