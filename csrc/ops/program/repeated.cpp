#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/buffer.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/tasks.h"
#include "fused_quant/program.h"
#include "ops/operation.h"
#include "ops/validate.h"

namespace fused_quant {
namespace {

// `tensors`, each with a leading axis of repetitions.
Result<std::vector<Tensor>> stacked(std::string_view role, std::vector<Tensor> tensors,
                                    int64_t count, const Dims& strides) {
  FQ_REQUIRE(strides.size() == tensors.size(), role, "_strides must have ", tensors.size(),
             " values, got ", strides);
  FQ_REQUIRE_AS(unsupported, tensors.size() <= ProgramStep::kMaxTensors, "the plan has more than ",
                size_t{ProgramStep::kMaxTensors}, " ", role, "s");
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].sizes.insert(tensors[i].sizes.begin(), count);
    tensors[i].strides.insert(tensors[i].strides.begin(), strides[i]);
    FQ_TRY(check_tensor(role, tensors[i]));
  }
  return tensors;
}

int64_t slice_offset(const Tensor& tensor, int64_t slice) {
  return slice * tensor.strides.front() * element_size(tensor.dtype);
}

class Repeated final : public Operation {
 public:
  Repeated(std::shared_ptr<const Operation> inner, int64_t count, int threads)
      : inner_(std::move(inner)),
        count_(count),
        workers_(static_cast<int>(std::min<int64_t>({count, threads, kMaxWorkers}))),
        worker_bytes_(round_up(inner_->workspace_bytes, kCacheLine)) {
    kernel = inner_->kernel;
    workspace_bytes = worker_bytes_ * workers_;
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    Status first_failure;
    std::atomic_flag failed;
    for_each_task(threads, workers_, count_, [&](int64_t slice, int worker) {
      Status status = run_slice(arguments, slice, arguments.workspace + worker * worker_bytes_);
      if (!status.ok() && !failed.test_and_set()) first_failure = std::move(status);
    });
    return first_failure;
  }

 private:
  Status run_slice(const Arguments& arguments, int64_t slice, std::byte* workspace) const {
    std::array<const void*, ProgramStep::kMaxTensors> sources{};
    std::array<void*, ProgramStep::kMaxTensors> destinations{};
    for (size_t i = 0; i < inputs.size(); ++i) {
      sources[i] =
          static_cast<const std::byte*>(arguments.inputs[i]) + slice_offset(inputs[i], slice);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      destinations[i] =
          static_cast<std::byte*>(arguments.outputs[i]) + slice_offset(outputs[i], slice);
    }
    return inner_->run(
        {{sources.data(), inputs.size()}, {destinations.data(), outputs.size()}, workspace}, {});
  }

  std::shared_ptr<const Operation> inner_;
  int64_t count_;
  int workers_;
  int64_t worker_bytes_;
};

}  // namespace

Result<Plan> plan_repeated(const Plan& plan, const Repetition& repetition, int threads) {
  const auto& [count, input_strides, output_strides] = repetition;
  FQ_REQUIRE(count >= 0, "count must not be negative, got ", count);
  FQ_REQUIRE(threads >= 1, "threads must be at least 1, got ", threads);
  auto repeated = std::make_shared<Repeated>(plan.operation(), count, threads);
  FQ_ASSIGN(repeated->inputs, stacked("input", plan.inputs(), count, input_strides));
  FQ_ASSIGN(repeated->outputs, stacked("output", plan.outputs(), count, output_strides));
  for (const Tensor& out : repeated->outputs) {
    FQ_REQUIRE(has_distinct_elements(out),
               "output_strides make the repetitions overlap: ", output_strides);
  }
  return make_plan(std::move(repeated));
}

}  // namespace fused_quant
