// The ExecuTorch kernels as C++ callers see them. tests/embedding/ runs whole programs.
#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/kernel/operator_registry.h>
#include <executorch/runtime/platform/runtime.h>

#include <algorithm>
#include <vector>

#include "../harness.h"
#include "fused_quant/executorch.h"

namespace {

using executorch::aten::IntArrayRef;
using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using executorch::extension::make_tensor_ptr;
using executorch::extension::TensorPtr;
using executorch::runtime::Error;
using executorch::runtime::KernelRuntimeContext;
using Bytes = std::vector<int8_t>;
using Optional = const std::optional<Tensor>&;

#define QPARAMS Optional, Optional, ScalarType, int64_t, int64_t, std::optional<int64_t>
static_assert(std::is_same_v<decltype(fused_quant::native::convolution_out),
                             Tensor&(KernelRuntimeContext&, const Tensor&, const Tensor&, Optional,
                                     QPARAMS, QPARAMS, QPARAMS, QPARAMS, IntArrayRef, IntArrayRef,
                                     IntArrayRef, int64_t, Tensor&)>);

constexpr int8_t kUntouched = 77;

TensorPtr bytes(std::vector<int32_t> sizes, Bytes values, std::vector<uint8_t> dim_order = {}) {
  return make_tensor_ptr(std::move(sizes), std::move(values), std::move(dim_order));
}

// Pointwise, from two channels of two pixels to their sum and their difference.
struct Convolution {
  TensorPtr inp = bytes({1, 2, 1, 2}, {10, 20, 1, 2});
  TensorPtr weight = bytes({2, 2, 1, 1}, {1, 1, 1, -1});
  TensorPtr out = bytes({1, 2, 1, 2}, Bytes(4, kUntouched));
  float out_scale = 1;
  int64_t groups = 1;

  Error run() const {
    executorch::extension::MallocMemoryAllocator scratch;
    return run(&scratch);
  }

  Error run(executorch::runtime::MemoryAllocator* scratch) const {
    KernelRuntimeContext context(nullptr, scratch);
    const TensorPtr unit = make_tensor_ptr({1}, std::vector{1.0F});
    const TensorPtr scale = make_tensor_ptr({1}, std::vector{out_scale});
    const int64_t one = 1;
    const int64_t zero = 0;
    fused_quant::native::convolution_out(context, *inp, *weight, {},                   //
                                         *unit, {}, ScalarType::Float, -128, 127, {},  //
                                         *unit, {}, ScalarType::Float, -128, 127, {},  //
                                         {}, {}, ScalarType::Float, 0, 0, {},          //
                                         *scale, {}, ScalarType::Char, -128, 127, {},  //
                                         {&one, 1}, {&zero, 1}, {&one, 1}, groups, *out);
    return context.failure_state();
  }

  Bytes result() const {
    const auto* data = out->const_data_ptr<int8_t>();
    return {data, data + out->nbytes()};
  }
  bool gives(const Bytes& expected) const { return run() == Error::Ok && result() == expected; }
  bool is_refused() const {
    const Bytes before = result();
    return run() == Error::InvalidArgument && result() == before;
  }
};

bool follows_weights_changed_in_place() {
  const Convolution call;
  const bool at_first = call.gives({11, 22, 9, 18});
  call.weight->mutable_data_ptr<int8_t>()[0] = 2;
  return at_first && call.gives({21, 42, 9, 18});
}

bool packs_once() {
  const Convolution call;
  fused_quant::Cache& cache = fused_quant::Cache::global();
  cache.clear();
  const size_t held = call.run() == Error::Ok ? cache.bytes() : 0;
  return held > 0 && call.run() == Error::Ok && cache.bytes() == held;
}

bool fails_with_too_little_scratch() {
  const Convolution call{.out = bytes({1, 2, 1, 3}, Bytes(6, kUntouched))};
  executorch::runtime::MemoryAllocator empty(0, nullptr);
  return call.run(&empty) == Error::MemoryAllocationFailed && call.result() == Bytes(6, kUntouched);
}

bool refuses_overlap() {
  Convolution call;
  call.out = call.inp;
  return call.is_refused();
}

bool refuses_wrong_stack() {
  const auto kernel =
      executorch::runtime::get_op_function_from_registry("fused_quant::convolution.out");
  executorch::runtime::EValue none;
  std::vector stack(33, &none);
  KernelRuntimeContext context;
  (*kernel)(context, {stack.data(), stack.size()});
  return context.failure_state() == Error::InvalidArgument;
}

}  // namespace

int main() {
  executorch::runtime::runtime_init();
  fused_quant::testing::Tally tally;
#define EXPECT(...) tally.record((__VA_ARGS__) ? "" : #__VA_ARGS__)
  for (const fused_quant::Operator& op : fused_quant::operators()) {
    const std::string name = "fused_quant::" + std::string(op.name) + ".out";
    EXPECT(executorch::runtime::registry_has_op_function(name.c_str()));
  }
  const std::vector<uint8_t> channels_last = {0, 2, 3, 1};
  const Bytes planes = {11, 22, 9, 18};
  const Bytes pixels = {11, 9, 22, 18};
  EXPECT(Convolution{}.gives(planes));
  EXPECT(Convolution{.inp = bytes({1, 2, 1, 2}, {10, 1, 20, 2}, channels_last)}.gives(planes));
  EXPECT(Convolution{.out = bytes({1, 2, 1, 2}, Bytes(4), channels_last)}.gives(pixels));
  EXPECT(Convolution{.out = bytes({2, 2, 3, 3}, Bytes(36))}.gives(planes));
  EXPECT(Convolution{.out = bytes({2, 2, 3, 3}, Bytes(36), channels_last)}.gives(pixels));
  EXPECT(follows_weights_changed_in_place());
  EXPECT(packs_once());

  EXPECT(Convolution{.out_scale = 0}.is_refused());
  EXPECT(Convolution{.groups = 3}.is_refused());
  EXPECT(Convolution{.out = bytes({1, 1, 1, 2}, Bytes(2, kUntouched))}.is_refused());
  EXPECT(Convolution{.out = bytes({4}, Bytes(4, kUntouched))}.is_refused());
  EXPECT(Convolution{.out = make_tensor_ptr({1, 2, 1, 2}, std::vector(4, 1.0F))}.is_refused());
  EXPECT(refuses_overlap());
  EXPECT(refuses_wrong_stack());
  EXPECT(fails_with_too_little_scratch());
  EXPECT(Convolution{}.run(nullptr) == Error::Ok);
  return tally.finish("ExecuTorch kernels");
}
