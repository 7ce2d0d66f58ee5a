#include "base/buffer.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace fused_quant {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

}  // namespace

Result<AlignedBlock> allocate_block(int64_t bytes) {
  const int64_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  AlignedBlock block;
  // calloc gets large blocks from the system untouched, and refuses impossible ones at once.
  if (bytes <= kMaxBytes) block.owner.reset(std::calloc(bytes + alignment, 1));
  FQ_REQUIRE_AS(out_of_memory, block.owner, "cannot allocate ", bytes, " bytes");
  auto* start = static_cast<char*>(block.owner.get());
  block.start = start + (-reinterpret_cast<uintptr_t>(start) % alignment);
#if defined(__linux__)
  // Weights stream from memory, and would otherwise miss the TLB every few dozen cache lines.
  if (alignment == kHugePage) madvise(block.start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace fused_quant
