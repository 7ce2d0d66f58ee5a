#include "ops/npu/map.h"

#include <atomic>

#include "base/errors.h"
#include "ops/elementwise/tiling.h"
#include "ops/validate.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

constexpr double kCyclesPerElement = 0.4;

std::vector<Tensor> tiled_tensors(const MapProblem& problem) {
  const Dims& sizes = problem.output.sizes;
  std::vector<Tensor> tensors = {problem.output};
  for (const Tensor& input : problem.inputs) tensors.push_back(broadcast_to(input, sizes));
  for (const auto& values : problem.channel_values) {
    tensors.push_back(broadcast_to(contiguous(DType::int32, {std::ssize(values)}), sizes));
  }
  return tensors;
}

class Map final : public Operation {
 public:
  Map(MapProblem problem, Isa isa, int threads)
      : problem_(std::move(problem)),
        function_(targets::kernels_for<kernels::NpuKernels>(isa).*problem_.kernel),
        tiling_(tiled_tensors(problem_), kCyclesPerElement, isa, threads) {
    inputs = problem_.inputs;
    outputs = {problem_.output};
    kernel = join(problem_.name, "/", name(isa));
    workspace_bytes = tiling_.workspace_bytes();
    for (size_t i = 0; i < inputs.size(); ++i) problem_.settings.inputs[i] = inputs[i].dtype;
    problem_.settings.output = problem_.output.dtype;
    problem_.settings.table = problem_.table.data();
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    Tiling::Pointers data{Tiling::pointer(arguments.outputs[0])};
    size_t slot = 0;
    for (const void* input : arguments.inputs) data[++slot] = Tiling::pointer(input);
    for (const auto& values : problem_.channel_values)
      data[++slot] = Tiling::pointer(values.data());
    std::atomic<bool> valid = true;
    tiling_.for_each_run(
        data, arguments.workspace, threads, [&](const Tiling::Pointers& run, int64_t count) {
          if (!function_(problem_.settings, {run[0], {run[1], run[2], run[3]}, count}))
            valid = false;
        });
    FQ_REQUIRE(valid, problem_.complaint);
    return {};
  }

 private:
  MapProblem problem_;
  kernels::NpuKernels::Map function_;
  Tiling tiling_;
};

}  // namespace

Result<Plan> plan_map(MapProblem problem, const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  return make_plan(std::make_shared<Map>(std::move(problem), isa, options.threads));
}

}  // namespace fused_quant
