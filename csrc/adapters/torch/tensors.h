// torch's tensors, through its C interface.
#pragma once

#include <memory>
#include <string>

#include "adapters/torch/shim.h"
#include "fused_quant/tensor.h"

namespace fused_quant::torch {

struct DeleteTensor {
  void operator()(TensorHandle* tensor) const { shim().delete_tensor.ignoring_failure(tensor); }
};
using OwnedTensor = std::unique_ptr<TensorHandle, DeleteTensor>;

// `role` is the argument's name in the schema, for messages.
DType read_dtype(int32_t scalar_type, const std::string& role);
// Throws for a tensor that is undefined, not on the CPU or of a type that we do not have.
Tensor view(TensorHandle* tensor, const std::string& role);

OwnedTensor allocate(const Tensor& like);
// Another reference to the same tensor.
OwnedTensor share(TensorHandle* tensor);
// `like` is contiguous or channels-last.
void resize(TensorHandle* tensor, const Tensor& like);

}  // namespace fused_quant::torch
