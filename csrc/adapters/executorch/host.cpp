#include "adapters/executorch/host.h"

#include <executorch/runtime/core/exec_aten/util/scalar_type_util.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/kernel/thread_parallel_interface.h>
#include <executorch/runtime/platform/log.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

namespace fused_quant::et {
namespace {

using aten::ScalarType;

constexpr auto kTypes = std::to_array<std::pair<ScalarType, DType>>({
    {ScalarType::Char, DType::int8},
    {ScalarType::Byte, DType::uint8},
    {ScalarType::Short, DType::int16},
    {ScalarType::UInt16, DType::uint16},
    {ScalarType::Int, DType::int32},
    {ScalarType::Long, DType::int64},
    {ScalarType::UInt32, DType::uint32},
    {ScalarType::UInt64, DType::uint64},
    {ScalarType::Half, DType::float16},
    {ScalarType::BFloat16, DType::bfloat16},
    {ScalarType::Float, DType::float32},
    {ScalarType::Double, DType::float64},
});

std::string listed(const Dims& values) {
  std::string text;
  for (const int64_t value : values) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

void run_on_pool(void* /*context*/, int workers, Threads::Work work, void* state) {
  ::executorch::extension::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
    for (int64_t worker = begin; worker < end; ++worker) work(state, static_cast<int>(worker));
  });
}

}  // namespace

Result<DType> to_dtype(ScalarType type, std::string_view role) {
  const auto* found = std::ranges::find(kTypes, type, &std::pair<ScalarType, DType>::first);
  if (found != kTypes.end()) return found->second;
  return Status(Code::invalid_type,
                std::string(role) + " has the unsupported dtype " + runtime::toString(type));
}

Result<Tensor> view(const aten::Tensor& tensor, std::string_view role) {
  const Result<DType> dtype = to_dtype(tensor.scalar_type(), role);
  if (!dtype.ok()) return dtype.status();
  Dims sizes(tensor.sizes().begin(), tensor.sizes().end());
  Dims strides = strides_at(tensor, sizes);
  return Tensor{*dtype, std::move(sizes), std::move(strides), tensor.const_data_ptr()};
}

Dims strides_at(const aten::Tensor& tensor, const Dims& sizes) {
  const aten::DimOrderType* order = tensor.dim_order().data();
  if (order == nullptr) return contiguous_strides(sizes);
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(sizes[order[i]], 1);
  }
  return strides;
}

bool same_layout(const Tensor& first, const Tensor& second) {
  if (first.dtype != second.dtype || first.sizes != second.sizes) return false;
  for (size_t axis = 0; axis < first.sizes.size(); ++axis) {
    if (first.sizes[axis] > 1 && first.strides[axis] != second.strides[axis]) return false;
  }
  return true;
}

Status resize(const aten::Tensor& out, const Dims& sizes) {
  if (std::ranges::equal(sizes, out.sizes())) return {};
  const std::vector<aten::SizesType> narrow(sizes.begin(), sizes.end());
  if (std::ranges::equal(sizes, narrow) &&
      runtime::resize_tensor(out, {narrow.data(), narrow.size()}) == runtime::Error::Ok) {
    return {};
  }
  return {Code::invalid_argument, "out cannot be resized from " +
                                      listed({out.sizes().begin(), out.sizes().end()}) + " to " +
                                      listed(sizes)};
}

Threads threads() {
  return {static_cast<int>(::executorch::extension::get_thread_count()), run_on_pool};
}

runtime::Error report(std::string_view source, const Status& status) {
  if (status.ok()) return runtime::Error::Ok;
  ET_LOG(Error, "fused_quant %s: %s", std::string(source).c_str(), status.message().c_str());
  if (status.code() == Code::out_of_memory) return runtime::Error::MemoryAllocationFailed;
  if (status.code() == Code::unsupported) return runtime::Error::NotSupported;
  return runtime::Error::InvalidArgument;
}

std::string describe(const Tensor& tensor) {
  return std::string(name(tensor.dtype)) + " " + listed(tensor.sizes) + " with strides " +
         listed(tensor.strides);
}

}  // namespace fused_quant::et
