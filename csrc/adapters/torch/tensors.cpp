#include "adapters/torch/tensors.h"

#include <array>

#include "adapters/torch/host.h"

namespace fused_quant::torch {

DType read_dtype(int32_t scalar_type, const std::string& role) {
  if (const std::optional<DType> dtype = from_scalar_type(scalar_type)) return *dtype;
  throw TypeError(role + " must have an integer dtype or a float dtype of 16 bits or more, got " +
                  "ScalarType " + std::to_string(scalar_type));
}

Tensor view(TensorHandle* tensor, const std::string& role) {
  const Shim& api = shim();
  bool defined = false;
  api.is_defined(tensor, &defined);
  if (!defined) throw TypeError(role + " cannot be None");
  int32_t device = 0;
  api.device_type(tensor, &device);
  if (device != api.cpu) throw std::invalid_argument(role + " must be on the CPU");
  int32_t scalar_type = 0;
  int64_t rank = 0;
  int64_t* sizes = nullptr;
  int64_t* strides = nullptr;
  const void* data = nullptr;
  api.dtype(tensor, &scalar_type);
  api.rank(tensor, &rank);
  api.sizes(tensor, &sizes);
  api.strides(tensor, &strides);
  api.data(tensor, &data);
  return {read_dtype(scalar_type, role), {sizes, sizes + rank}, {strides, strides + rank}, data};
}

OwnedTensor allocate(const Tensor& like) {
  TensorHandle* tensor = nullptr;
  shim().empty_strided(like.rank(), like.sizes.data(), like.strides.data(),
                       to_scalar_type(like.dtype), shim().cpu, 0, &tensor);
  return OwnedTensor(tensor);
}

OwnedTensor share(TensorHandle* tensor) {
  TensorHandle* shared = nullptr;
  shim().share_tensor(tensor, &shared);
  return OwnedTensor(shared);
}

void resize(TensorHandle* tensor, const Tensor& like) {
  const Shim& api = shim();
  ListHandle* sizes = nullptr;
  api.new_list(like.sizes.size(), &sizes);
  for (const int64_t size : like.sizes) api.append(sizes, size);
  Value* format = nullptr;
  api.new_box(&format);
  *format = api.contiguous_format;
  if (like.strides != contiguous_strides(like.sizes)) {
    if (like.rank() == 4) *format = api.channels_last;
    if (like.rank() == 5) *format = api.channels_last_3d;
  }
  // The dispatcher takes over the arguments, and hands over the result.
  std::array stack = {to_value(share(tensor).release()), to_value(sizes), to_value(format)};
  api.call("aten::resize_", "", stack.data(), kAbiVersion);
  DeleteTensor()(to_handle<TensorHandle>(stack[0]));
}

}  // namespace fused_quant::torch
