#include "adapters/torch/kernels.h"

#include <array>
#include <string>
#include <utility>

#include "adapters/torch/host.h"

namespace fused_quant::torch {
namespace {

constexpr size_t kMaxOperators = 64;
constexpr size_t kMaxResults = 2;

struct Signature {
  const Operator* op = nullptr;
  std::vector<Parameter> parameters;  // The arguments, then one `out` per result.
  size_t arguments = 0;

  size_t results() const { return parameters.size() - arguments; }
};

using Results = std::array<OwnedTensor, kMaxResults>;

// One call, from the values on the stack to its results.
class Call {
 public:
  Call(const Signature& signature, const Value* stack, size_t stack_size)
      : signature_(signature),
        stack_(stack, std::span(signature.parameters).first(stack_size)),
        arguments_(stack_.arguments(signature.arguments)),
        threads_(threads()),
        options_{plan_options(threads_.count)} {}

  Results into_new_tensors() {
    const Plan plan = make_plan();
    Results results;
    for (size_t i = 0; i < signature_.results(); ++i) results[i] = allocate(plan.outputs()[i]);
    return run_into(plan, std::move(results));
  }

  Results into_given_tensors() {
    Results results;
    for (size_t i = 0; i < signature_.results(); ++i) results[i] = share(out(i));
    // Usually the sizes are right. If not, the strides mean nothing and may not even be valid.
    if (Result<Plan> plan = try_plan_for_outs(); plan.ok() && fits_outs(*plan)) {
      return run_into(*plan, std::move(results));
    }
    options_.out_strides.clear();
    resize_outs(make_plan());
    return run_into(unwrap(try_plan_for_outs()), std::move(results));
  }

 private:
  TensorHandle* out(size_t result) const { return stack_.tensor(signature_.arguments + result); }
  const std::string& out_name(size_t result) const {
    return stack_.name(signature_.arguments + result);
  }
  Tensor out_view(size_t result) const { return view(out(result), out_name(result)); }

  Result<Plan> try_plan() const {
    return Cache::global().plan(*signature_.op, arguments_, options_, threads_);
  }

  Plan make_plan() const {
    Plan plan = unwrap(try_plan());
    check_fits_memory(plan);
    return plan;
  }

  Result<Plan> try_plan_for_outs() {
    for (size_t i = 0; i < signature_.results(); ++i) {
      options_.out_strides.emplace_back(out_view(i).strides);
    }
    return try_plan();
  }

  // Throws if a dtype is wrong, since that is never changed.
  bool fits_outs(const Plan& plan) const {
    bool fits = true;
    for (size_t i = 0; i < signature_.results(); ++i) {
      const Tensor given = out_view(i);
      if (const DType wanted = plan.outputs()[i].dtype; given.dtype != wanted) {
        throw TypeError(out_name(i) + " must have dtype " + std::string(name(wanted)) + ", got " +
                        std::string(name(given.dtype)));
      }
      fits = fits && given.sizes == plan.outputs()[i].sizes;
    }
    return fits;
  }

  void resize_outs(const Plan& plan) {
    if (fits_outs(plan)) return;
    for (size_t i = 0; i < signature_.results(); ++i) {
      const Tensor given = out_view(i);
      check(check_no_overlap(given, given.data, arguments_));
    }
    for (size_t i = 0; i < signature_.results(); ++i) {
      if (out_view(i).sizes != plan.outputs()[i].sizes) resize(out(i), plan.outputs()[i]);
    }
    // An argument that shares an out's storage has moved with it.
    arguments_ = stack_.arguments(signature_.arguments);
  }

  Results run_into(const Plan& plan, Results results) const {
    std::array<void*, kMaxResults> data{};
    for (size_t i = 0; i < signature_.results(); ++i) {
      shim().mutable_data(results[i].get(), &data[i]);
    }
    run(*signature_.op, plan, arguments_, std::span(data).first(signature_.results()), threads_);
    return results;
  }

  const Signature& signature_;
  OwnedStack stack_;
  std::vector<Argument> arguments_;
  Threads threads_;
  CallOptions options_;
};

// Never destroyed, since other threads may still be calling while the process exits.
std::array<Signature, kMaxOperators>& signatures() {
  static auto& all = *new std::array<Signature, kMaxOperators>();
  return all;
}

[[gnu::noinline]] void dispatch(size_t slot, Value* stack, size_t stack_size) {
  const Signature& signature = signatures()[slot];
  Results results;
  {
    Call call(signature, stack, stack_size);
    results =
        stack_size > signature.arguments ? call.into_given_tensors() : call.into_new_tensors();
  }
  for (size_t i = 0; i < signature.results(); ++i) stack[i] = to_value(results[i].release());
}

// The shim passes a kernel no context, so each operator needs a function of its own.
constexpr auto kKernels = []<size_t... kSlots>(std::index_sequence<kSlots...>) {
  return std::array<Kernel, kMaxOperators>{
      [](Value* stack, uint64_t size, uint64_t /*results*/) { dispatch(kSlots, stack, size); }...};
}(std::make_index_sequence<kMaxOperators>());

}  // namespace

void register_kernels(const Operator& op, std::vector<Parameter> parameters, size_t results) {
  static LibraryHandle* const kLibrary = [] {
    LibraryHandle* library = nullptr;
    shim().open_library("fused_quant", "CPU", __FILE__, __LINE__, &library);
    return library;
  }();
  const auto slot = static_cast<size_t>(&op - operators().data());
  const std::string name(op.name);
  if (slot >= kMaxOperators || results > std::min(kMaxResults, parameters.size())) {
    throw std::runtime_error("there is no room for the operator " + name);
  }
  const size_t arguments = parameters.size() - results;
  signatures()[slot] = {&op, std::move(parameters), arguments};
  for (const std::string& overload : {name, name + ".out"}) {
    shim().add_kernel(kLibrary, overload.c_str(), kKernels[slot], kAbiVersion);
  }
}

}  // namespace fused_quant::torch
