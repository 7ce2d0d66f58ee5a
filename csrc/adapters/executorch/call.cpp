#include "adapters/executorch/call.h"

#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>

#include <algorithm>
#include <string>
#include <utility>

namespace fused_quant::et {
namespace {

constexpr size_t kUsualArguments = 32;

Dims sizes_of(const aten::Tensor& tensor) { return {tensor.sizes().begin(), tensor.sizes().end()}; }

bool has_sizes(const aten::Tensor& out, const Tensor& result) {
  return std::ranges::equal(out.sizes(), result.sizes);
}

// Neither can be changed by resizing.
Status check_dtype_and_rank(const aten::Tensor& out, const Tensor& result) {
  const Result<Tensor> given = view(out, "out");
  if (!given.ok()) return given.status();
  if (given->dtype == result.dtype && given->rank() == result.rank()) return {};
  return {Code::invalid_argument,
          "out is " + describe(*given) + ", but the result is " + describe(result)};
}

}  // namespace

Call::Call(std::string_view operator_name) : name_(operator_name) {
  arguments_.reserve(kUsualArguments);
}

template <class T>
T Call::checked(Result<T> result) {
  if (result.ok()) return *std::move(result);
  if (status_.ok()) status_ = result.status();
  return {};
}

Call& Call::push(Argument argument) {
  arguments_.push_back(std::move(argument));
  return *this;
}

Call& Call::add(std::string_view role, const aten::Tensor& tensor) {
  return push(checked(view(tensor, role)));
}

Call& Call::add(std::string_view role, aten::ArrayRef<aten::Tensor> tensors) {
  std::vector<Tensor> views;
  for (const aten::Tensor& tensor : tensors) views.push_back(checked(view(tensor, role)));
  return push(std::move(views));
}

Call& Call::add(std::string_view role, aten::ScalarType type) {
  return push(checked(to_dtype(type, role)));
}

Call& Call::add(std::string_view /*role*/, bool value) { return push(value); }

Call& Call::add(std::string_view /*role*/, int64_t value) { return push(value); }

Call& Call::add(std::string_view /*role*/, double value) { return push(value); }

Call& Call::add(std::string_view /*role*/, aten::ArrayRef<int64_t> values) {
  return push(Dims(values.begin(), values.end()));
}

Call& Call::add(std::string_view /*role*/, aten::ArrayRef<double> values) {
  return push(std::vector<double>(values.begin(), values.end()));
}

Call& Call::add(std::string_view /*role*/, std::string_view text) {
  return push(std::string(text));
}

// An out's strides follow from its dim order and the result's sizes, which only a plan tells.
// Usually it has those sizes already.
Result<Plan> Call::plan_for(const Operator& op, Outs outs, const Threads& pool) const {
  CallOptions options{{pool.count}};
  const auto plan = [&] { return Cache::global().plan(op, arguments_, options, pool); };
  for (const aten::Tensor& out : outs) {
    options.out_strides.emplace_back(strides_at(out, sizes_of(out)));
  }
  Result<Plan> found = plan();
  const bool fits = found.ok() && std::ranges::equal(outs, found->outputs(), has_sizes);
  if (!fits) {
    options.out_strides.clear();
    found = plan();
  }
  if (!found.ok()) return found;
  for (size_t i = 0; i < outs.size(); ++i) {
    const Tensor& result = found->outputs()[i];
    if (Status status = check_dtype_and_rank(outs[i], result); !status.ok()) return status;
    if (!fits) options.out_strides.emplace_back(strides_at(outs[i], result.sizes));
  }
  return fits ? found : plan();
}

Status Call::try_run(runtime::KernelRuntimeContext& context, Outs outs) const {
  if (!status_.ok()) return status_;
  const Result<const Operator*> op = find_operator(name_);
  if (!op.ok()) return op.status();
  const Threads pool = threads();
  const Result<Plan> plan = plan_for(**op, outs, pool);
  if (!plan.ok()) return plan.status();
  std::vector<void*> data;
  for (size_t i = 0; i < outs.size(); ++i) {
    if (Status status = resize(outs[i], plan->outputs()[i].sizes); !status.ok()) return status;
    data.push_back(outs[i].mutable_data_ptr());
  }
  ::executorch::extension::MallocMemoryAllocator heap;  // For a context with no allocator.
  const Result<std::span<std::byte>> workspace =
      take_scratch(plan->workspace_size(), [&](size_t bytes) {
        const runtime::Result<void*> memory = context.allocate_temp(bytes);
        if (memory.error() == runtime::Error::NotFound) return heap.allocate(bytes);
        return memory.ok() ? *memory : nullptr;
      });
  if (!workspace.ok()) return workspace.status();
  return (*op)->run(*plan, arguments_, data, *workspace, pool);
}

void Call::run(runtime::KernelRuntimeContext& context,
               std::initializer_list<aten::Tensor> outs) const {
  std::vector<Dims> sizes;
  for (const aten::Tensor& out : outs) sizes.push_back(sizes_of(out));
  const Status status = try_run(context, outs);
  if (status.ok()) return;
  for (size_t i = 0; i < outs.size(); ++i) std::ignore = resize(outs.begin()[i], sizes[i]);
  context.fail(report(name_, status));
}

}  // namespace fused_quant::et
