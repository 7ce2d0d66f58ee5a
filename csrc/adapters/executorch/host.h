// ExecuTorch's tensors, threads and errors in the library's terms.
#pragma once

#include <executorch/runtime/core/error.h>
#include <executorch/runtime/core/exec_aten/exec_aten.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "fused_quant/fused_quant.h"

namespace fused_quant::et {

namespace aten = ::executorch::aten;
namespace runtime = ::executorch::runtime;

// `role` names the argument in a message.
Result<DType> to_dtype(aten::ScalarType type, std::string_view role);
Result<Tensor> view(const aten::Tensor& tensor, std::string_view role);

// The strides that `tensor` would have at `sizes`, which are of its rank.
Dims strides_at(const aten::Tensor& tensor, const Dims& sizes);
// Whether both put each element in the same place. Axes of size 1 may have any stride.
bool same_layout(const Tensor& first, const Tensor& second);

// Fails if the tensor is static, or if `sizes` are past its bounds.
Status resize(const aten::Tensor& out, const Dims& sizes);

// ExecuTorch's thread pool.
Threads threads();

// `allocate` takes a size, and gives temporary memory or null.
template <class Allocate>
Result<std::span<std::byte>> take_scratch(size_t bytes, const Allocate& allocate) {
  if (bytes == 0) return std::span<std::byte>();
  if (void* memory = allocate(bytes)) return std::span(static_cast<std::byte*>(memory), bytes);
  return Status(Code::out_of_memory,
                "the context's temp allocator did not give " + std::to_string(bytes) + " bytes");
}

// Logs a failure, since an error code cannot carry its message.
runtime::Error report(std::string_view source, const Status& status);

// Such as "float32 [1, 3] with strides [3, 1]".
std::string describe(const Tensor& tensor);

}  // namespace fused_quant::et
