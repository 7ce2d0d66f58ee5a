// Questions about sizes and strides.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fused_quant/tensor.h"

namespace fused_quant {

// The bytes that a tensor touches, relative to its first element. Empty for no elements.
struct ByteSpan {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

ByteSpan byte_span(const Tensor& tensor);
// may_overlap, for tensors that lie at the given addresses.
bool may_overlap_at(const Tensor& first, const void* first_data, const Tensor& second,
                    const void* second_data);

// Whether a 4-D or 5-D tensor has its channels innermost. Axes of size 1 carry no order, so a
// tensor with one channel or one pixel counts as contiguous.
bool is_channels_last(const Tensor& tensor);

// Whether the strides prove that no two elements share an address.
bool has_distinct_elements(const Tensor& tensor);

// The same memory with its axes in `order`: result.sizes[i] = tensor.sizes[order[i]].
Tensor permuted(const Tensor& tensor, const Dims& order);

}  // namespace fused_quant
