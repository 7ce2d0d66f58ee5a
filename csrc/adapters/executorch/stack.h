// From the runtime's stack of values to a typed kernel. EXECUTORCH_LIBRARY does the same, but takes
// only kernels with one out, and aborts on a value of the wrong type.
#pragma once

#include <executorch/runtime/core/evalue.h>
#include <executorch/runtime/kernel/kernel_runtime_context.h>

#include <cstddef>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "adapters/executorch/host.h"

namespace fused_quant::et {

// A value of the stack as the parameter type T, if it is one.
template <class T>
struct Unboxed {
  [[gnu::noinline]] static bool accepts(const runtime::EValue& value) {
    return value.tryTo<T>().ok();
  }
  [[gnu::noinline]] static T get(const runtime::EValue& value) { return *value.tryTo<T>(); }
};

template <>
struct Unboxed<aten::Tensor> {
  static bool accepts(const runtime::EValue& value) { return value.isTensor(); }
  static aten::Tensor& get(runtime::EValue& value) { return value.toTensor(); }
};

// A whole number is stored as an integer, whatever the schema says.
template <>
struct Unboxed<double> {
  static bool accepts(const runtime::EValue& value) { return value.isDouble() || value.isInt(); }
  static double get(const runtime::EValue& value) {
    return value.isInt() ? static_cast<double>(value.toInt()) : value.toDouble();
  }
};

template <class T>
struct Unboxed<std::optional<T>> {
  [[gnu::noinline]] static bool accepts(const runtime::EValue& value) {
    return value.isNone() || Unboxed<T>::accepts(value);
  }
  [[gnu::noinline]] static std::optional<T> get(runtime::EValue& value) {
    return value.isNone() ? std::nullopt : std::optional<T>(Unboxed<T>::get(value));
  }
};

template <class Return, class... Parameters, size_t... kPositions>
void call_unboxed(Return (*kernel)(runtime::KernelRuntimeContext&, Parameters...),
                  runtime::KernelRuntimeContext& context, runtime::Span<runtime::EValue*> stack,
                  std::index_sequence<kPositions...> /*positions*/) {
  if (stack.size() >= sizeof...(Parameters) &&
      (Unboxed<std::decay_t<Parameters>>::accepts(*stack[kPositions]) && ...)) {
    kernel(context, Unboxed<std::decay_t<Parameters>>::get(*stack[kPositions])...);
  } else {
    context.fail(report("kernel", {Code::invalid_type, "the arguments do not fit the schema"}));
  }
}

template <class Return, class... Parameters>
constexpr auto positions_of(Return (* /*kernel*/)(runtime::KernelRuntimeContext&, Parameters...)) {
  return std::index_sequence_for<Parameters...>();
}

template <auto kKernel>
void call_from_stack(runtime::KernelRuntimeContext& context,
                     runtime::Span<runtime::EValue*> stack) {
  call_unboxed(kKernel, context, stack, positions_of(kKernel));
}

}  // namespace fused_quant::et
