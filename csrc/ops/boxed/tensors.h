#pragma once

#include <span>

#include "fused_quant/boxed.h"

namespace fused_quant {

// One tensor, a list of them, or none.
inline std::span<const Tensor> tensors_in(const Argument& argument) {
  if (const auto* tensor = std::get_if<Tensor>(&argument)) return {tensor, 1};
  if (const auto* list = std::get_if<std::vector<Tensor>>(&argument)) return *list;
  return {};
}

}  // namespace fused_quant
