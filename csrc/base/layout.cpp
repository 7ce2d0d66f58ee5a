#include "base/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/arithmetic.h"

namespace fused_quant {

int64_t Tensor::numel() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, saturating_mul);
}

Dims contiguous_strides(const Dims& sizes) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = saturating_mul(stride, std::max<int64_t>(sizes[axis], 1));
  }
  return strides;
}

Dims channels_last_strides(const Dims& sizes) {
  if (sizes.size() < 3) return contiguous_strides(sizes);
  Dims moved = sizes;
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  Dims strides = contiguous_strides(moved);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

Tensor contiguous(DType dtype, const Dims& sizes, const void* data) {
  return {dtype, sizes, contiguous_strides(sizes), data};
}

Tensor channels_last(DType dtype, const Dims& sizes, const void* data) {
  return {dtype, sizes, channels_last_strides(sizes), data};
}

ByteSpan byte_span(const Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  const int64_t element = element_size(tensor.dtype);
  ByteSpan span{0, element};
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    const int64_t reach = (tensor.sizes[axis] - 1) * tensor.strides[axis] * element;
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

bool may_overlap_at(const Tensor& first, const void* first_data, const Tensor& second,
                    const void* second_data) {
  const ByteSpan a = byte_span(first);
  const ByteSpan b = byte_span(second);
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(second_data) -
                                             reinterpret_cast<uintptr_t>(first_data));
  return a.size() > 0 && b.size() > 0 && distance < a.end - b.begin && distance > a.begin - b.end;
}

bool may_overlap(const Tensor& first, const Tensor& second) {
  return may_overlap_at(first, first.data, second, second.data);
}

bool is_channels_last(const Tensor& tensor) {
  const int64_t rank = tensor.rank();
  if ((rank != 4 && rank != 5) || tensor.sizes[1] < 2 || tensor.strides[1] != 1) return false;
  return std::any_of(tensor.sizes.begin() + 2, tensor.sizes.end(),
                     [](int64_t size) { return size > 1; });
}

bool has_distinct_elements(const Tensor& tensor) {
  if (tensor.numel() == 0) return true;
  // Each axis must step past everything that the axes with smaller strides reach.
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    if (tensor.sizes[axis] == 1) continue;
    const int64_t stride = std::abs(tensor.strides[axis]);
    int64_t reach = 0;
    for (size_t other = 0; other < tensor.sizes.size(); ++other) {
      if (other == axis || tensor.sizes[other] == 1) continue;
      const int64_t inner = std::abs(tensor.strides[other]);
      if (inner <= stride) reach += (tensor.sizes[other] - 1) * inner;
    }
    if (stride <= reach) return false;
  }
  return true;
}

Tensor permuted(const Tensor& tensor, const Dims& order) {
  Tensor result = tensor;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    result.sizes[axis] = tensor.sizes[order[axis]];
    result.strides[axis] = tensor.strides[order[axis]];
  }
  return result;
}

}  // namespace fused_quant
