// One call of a kernel: its typed arguments are boxed, then planned through the shared cache.
#pragma once

#include <executorch/runtime/kernel/kernel_runtime_context.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "adapters/executorch/host.h"

namespace fused_quant::et {

class Call {
 public:
  explicit Call(std::string_view operator_name);

  // Arguments come in schema order. The first that cannot be read fails the run.
  Call& add(std::string_view role, const aten::Tensor& tensor);
  Call& add(std::string_view role, aten::ArrayRef<aten::Tensor> tensors);
  Call& add(std::string_view role, aten::ScalarType type);
  Call& add(std::string_view role, bool value);
  Call& add(std::string_view role, int64_t value);
  Call& add(std::string_view role, double value);
  Call& add(std::string_view role, aten::ArrayRef<int64_t> values);
  Call& add(std::string_view role, aten::ArrayRef<double> values);
  Call& add(std::string_view role, std::string_view text);
  template <class T>
  Call& add(std::string_view role, const std::optional<T>& value) {
    return value ? add(role, *value) : push({});
  }

  void run(runtime::KernelRuntimeContext& context, std::initializer_list<aten::Tensor> outs) const;

 private:
  using Outs = std::span<const aten::Tensor>;

  Call& push(Argument argument);
  template <class T>
  T checked(Result<T> result);
  Result<Plan> plan_for(const Operator& op, Outs outs, const Threads& pool) const;
  Status try_run(runtime::KernelRuntimeContext& context, Outs outs) const;

  std::string_view name_;
  std::vector<Argument> arguments_;
  Status status_;
};

}  // namespace fused_quant::et
