// The private interface that `compile` builds and runs its plans through.
#include "fused_quant/program.h"

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "adapters/python/bindings.h"
#include "adapters/python/convert.h"
#include "adapters/torch/scratch.h"

namespace fused_quant::python {
namespace {

// One layer's weights, for every plan made of it. The caller keeps their tensor alive.
class LayerWeights final : public WeightStore {
 public:
  Result<Weights> get(const Operand& weight, const ConvolutionOptions& options) override {
    if (weights_) return *weights_;
    Result<Weights> prepared = Weights::prepare(weight, options, Ownership::borrow);
    if (prepared.ok()) weights_ = *prepared;
    return prepared;
  }

 private:
  std::optional<Weights> weights_;
};

std::vector<Tensor> to_tensors(const py::sequence& objects) {
  Converter converter;
  std::vector<Tensor> tensors;
  for (const py::object object : objects) tensors.push_back(converter.tensor(object));
  return tensors;
}

// Keeps the GIL, so that Python cannot fork while weights are half packed.
Plan plan_operator(std::string_view name, const py::sequence& arguments,
                   std::vector<std::optional<Dims>> out_strides, int threads,
                   LayerWeights* weights) {
  Converter converter;
  CallOptions options{torch::plan_options(threads), std::move(out_strides), weights};
  options.plan.whole_model = true;
  return unwrap(unwrap(find_operator(name))->plan(converter.arguments(arguments), options));
}

std::pair<Plan, StepTimers> plan_steps(const py::sequence& inputs, const py::sequence& outputs,
                                       std::vector<ProgramStep> steps, bool timed) {
  StepTimers timers;
  Plan plan = unwrap(plan_program({to_tensors(inputs), to_tensors(outputs), std::move(steps)},
                                  timed ? &timers : nullptr));
  torch::check_fits_memory(plan);
  return {std::move(plan), std::move(timers)};
}

template <class Pointer>
std::vector<Pointer> addresses(const py::sequence& tensors) {
  static const py::handle kDataPtr = PyUnicode_InternFromString("data_ptr");
  std::vector<Pointer> data;
  data.reserve(tensors.size());
  for (const py::object tensor : tensors) {
    data.push_back(PyLong_AsVoidPtr(tensor.attr(kDataPtr)().ptr()));
  }
  return data;
}

void run(const Plan& plan, const py::sequence& inputs, const py::sequence& outputs) {
  const auto input_data = addresses<const void*>(inputs);
  const auto output_data = addresses<void*>(outputs);
  const py::gil_scoped_release unlocked;
  const torch::Scratch scratch(plan.workspace_size());
  check(plan.run(input_data, output_data, scratch.bytes(), torch::threads()));
}

py::tuple settings() {
  const PlanOptions options = torch::plan_options(torch::threads().count);
  return py::make_tuple(options.threads, options.isa ? static_cast<int>(*options.isa) : -1,
                        options.kernel);
}

std::vector<Dims> sizes_of(const std::vector<Tensor>& tensors) {
  std::vector<Dims> sizes;
  sizes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) sizes.push_back(tensor.sizes);
  return sizes;
}

void bind_types(py::module_& module) {
  py::class_<LayerWeights>(module, "LayerWeights").def(py::init());
  py::class_<Plan>(module, "Plan")
      .def_property_readonly("kernel", &Plan::kernel)
      .def_property_readonly("workspace_size", &Plan::workspace_size)
      .def_property_readonly("input_sizes",
                             [](const Plan& plan) { return sizes_of(plan.inputs()); })
      .def_property_readonly("output_sizes",
                             [](const Plan& plan) { return sizes_of(plan.outputs()); })
      .def("run", run, "Trusts that the tensors are on the CPU, and as they were planned.");
  py::class_<Place>(module, "Place")
      .def_static("input", Place::input)
      .def_static("output", Place::output)
      .def_static("temporary", Place::temporary)
      .def_static(
          "constant",
          [](py::handle tensor) { return Place::constant(Converter().tensor(tensor).data); })
      .def("__add__", &Place::operator+);
  py::class_<ProgramStep>(module, "Step")
      .def(py::init<std::string, Plan, std::vector<Place>, std::vector<Place>>())
      .def_readonly_static("MAX_TENSORS", &ProgramStep::kMaxTensors)
      .def_readonly("name", &ProgramStep::name)
      .def_readonly("plan", &ProgramStep::plan);
  py::class_<StepTimer, std::shared_ptr<StepTimer>>(module, "StepTimer")
      .def_readonly("step", &StepTimer::step)
      .def("take_nanoseconds", [](StepTimer& timer) { return timer.nanoseconds.exchange(0); });
}

}  // namespace

void bind_program(py::module_& module) {
  bind_types(module);
  module.def("plan_settings", settings,
             "What plans depend on: threads, forced ISA and forced kernel.");
  module.def("plan_operator", plan_operator);
  module.def("plan_program", plan_steps);
  module.def(
      "plan_repeated", [](const Plan& plan, int64_t count, Dims inputs, Dims outputs, int threads) {
        return unwrap(plan_repeated(plan, {count, std::move(inputs), std::move(outputs)}, threads));
      });
}

}  // namespace fused_quant::python
