// The two-axis copies from which ops/copy.h builds all others.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fused_quant {

struct CopyAxis {
  int64_t size = 1;
  int64_t source_stride = 0;  // In bytes.
  int64_t destination_stride = 0;
};

namespace kernels {

// inner.size x outer.size items, each of `item_bytes` adjacent bytes.
struct CopyPlane {
  int64_t item_bytes;
  CopyAxis inner;
  CopyAxis outer;
};

struct CopyKernels {
  using Function = void (*)(const CopyPlane&, const std::byte* source, std::byte* destination);

  // Any plane.
  Function runs;
  // For these two, items have 1, 2, 4 or 8 bytes and are adjacent in the destination along `inner`.
  Function fill;       // The source does not move along `inner`.
  Function transpose;  // The source's items are adjacent along `outer`.
};

}  // namespace kernels
}  // namespace fused_quant
