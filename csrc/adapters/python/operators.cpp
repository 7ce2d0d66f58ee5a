// Boxed calls on NumPy arrays, and the registration of torch's kernels.
#include <string>
#include <utility>

#include "adapters/python/bindings.h"
#include "adapters/python/convert.h"
#include "adapters/torch/kernels.h"

namespace fused_quant::python {
namespace {

Plan cached_plan(const Operator& op, std::span<const Argument> arguments, const Threads& threads) {
  const CallOptions options{torch::plan_options(threads.count)};
  const py::gil_scoped_release unlocked;
  return unwrap(Cache::global().plan(op, arguments, options, threads));
}

template <auto kFind>
std::vector<py::array> call(std::string_view name, const py::sequence& objects) {
  const Operator& op = *unwrap(kFind(name));
  Converter converter;
  const std::vector<Argument> arguments = converter.arguments(objects);
  const Threads threads = torch::threads();
  const Plan plan = cached_plan(op, arguments, threads);
  torch::check_fits_memory(plan);
  std::vector<py::array> results;
  std::vector<void*> data;
  for (const Tensor& out : plan.outputs()) {
    data.push_back(results.emplace_back(empty_array(out)).mutable_data());
  }
  const py::gil_scoped_release unlocked;
  torch::run(op, plan, arguments, data, threads);
  return results;
}

std::string kernel(std::string_view name, const py::sequence& objects) {
  Converter converter;
  return cached_plan(*unwrap(find_operator(name)), converter.arguments(objects), torch::threads())
      .kernel();
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const Operator& op : operators()) names.push_back(op.name);
  return names;
}

void register_torch_kernels(std::string_view name,
                            const std::vector<std::pair<std::string, std::string>>& named_types,
                            size_t results) {
  std::vector<torch::Parameter> parameters;
  parameters.reserve(named_types.size());
  for (const auto& [role, type] : named_types) {
    parameters.push_back(torch::Parameter::parse(role, type));
  }
  torch::register_kernels(*unwrap(find_operator(name)), std::move(parameters), results);
}

}  // namespace

void bind_operators(py::module_& module) {
  using py::arg;
  module.def("call", call<find_operator>, arg("name"), arg("arguments"),
             "Runs an operator on its arguments in schema order, and returns new arrays.");
  module.def("call_npu", call<tosa::find_operator>, arg("name"), arg("arguments"),
             "The same for the operators of fused_quant.tosa and fused_quant.ascend.");
  module.def(
      "multiplier_and_shift",
      [](double scale, bool scale32) {
        const auto [multiplier, shift] = unwrap(tosa::multiplier_and_shift(scale, scale32));
        return std::pair<int, int>(multiplier, shift);
      },
      arg("scale"), arg("scale32"));
  module.def("kernel", kernel, arg("name"), arg("arguments"),
             "The kernel that such a call runs. Its run-time inputs may be meta tensors.");
  module.def("operators", operator_names);
  module.def(
      "input_arguments",
      [](std::string_view name) { return unwrap(find_operator(name))->input_arguments; },
      arg("name"), "How many leading arguments are run-time inputs. Other tensors are constants.");
  module.def("register_torch_kernels", register_torch_kernels, arg("name"), arg("parameters"),
             arg("results"));
}

}  // namespace fused_quant::python
