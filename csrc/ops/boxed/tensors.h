// The tensors among boxed arguments.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "fused_quant/boxed.h"

namespace fused_quant {

// One tensor, a list of them, or none.
inline std::span<const Tensor> tensors_in(const Argument& argument) {
  if (const auto* tensor = std::get_if<Tensor>(&argument)) return {tensor, 1};
  if (const auto* list = std::get_if<std::vector<Tensor>>(&argument)) return *list;
  return {};
}

// The step between the elements of a tensor that has at most one axis longer than 1.
inline std::optional<int64_t> vector_stride(const Tensor& tensor) {
  const int64_t count = tensor.numel();
  if (count <= 1) return 1;
  const auto axis = std::ranges::find(tensor.sizes, count);
  if (axis == tensor.sizes.end()) return std::nullopt;
  return tensor.strides[axis - tensor.sizes.begin()];
}

}  // namespace fused_quant
