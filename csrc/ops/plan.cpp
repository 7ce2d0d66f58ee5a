#include "fused_quant/plan.h"

#include "base/buffer.h"
#include "base/errors.h"
#include "base/layout.h"
#include "ops/operation.h"

namespace fused_quant {
namespace {

Status check_pointer(std::string_view role, const Tensor& tensor, const void* data) {
  if (tensor.numel() == 0) return {};
  FQ_REQUIRE(data != nullptr, role, " has elements, but its data is null");
  FQ_REQUIRE(reinterpret_cast<uintptr_t>(data) % element_size(tensor.dtype) == 0, role,
             " is not aligned for ", tensor.dtype);
  return {};
}

Status check_memory(const Operation& operation, const Arguments& arguments) {
  FQ_REQUIRE(arguments.inputs.size() == operation.inputs.size() &&
                 arguments.outputs.size() == operation.outputs.size(),
             "the plan takes ", operation.inputs.size(), " inputs and ", operation.outputs.size(),
             " outputs, got ", arguments.inputs.size(), " and ", arguments.outputs.size());
  for (size_t i = 0; i < operation.inputs.size(); ++i) {
    FQ_TRY(check_pointer("an input", operation.inputs[i], arguments.inputs[i]));
  }
  for (size_t o = 0; o < operation.outputs.size(); ++o) {
    const Tensor& out = operation.outputs[o];
    const void* data = arguments.outputs[o];
    FQ_TRY(check_pointer("out", out, data));
    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      FQ_REQUIRE(!may_overlap_at(out, data, operation.inputs[i], arguments.inputs[i]),
                 "out overlaps input ", i);
    }
    for (size_t i = 0; i < o; ++i) {
      FQ_REQUIRE(!may_overlap_at(out, data, operation.outputs[i], arguments.outputs[i]), "output ",
                 o, " overlaps output ", i);
    }
  }
  return {};
}

}  // namespace

Result<Plan> make_plan(std::shared_ptr<const Operation> operation) {
  FQ_REQUIRE_AS(out_of_memory, operation->workspace_bytes <= kMaxBytes,
                "the workspace would take more than ", kMaxBytes, " bytes");
  return Plan(std::move(operation));
}

const std::vector<Tensor>& Plan::inputs() const { return operation_->inputs; }

const std::vector<Tensor>& Plan::outputs() const { return operation_->outputs; }

size_t Plan::workspace_size() const {
  return operation_->workspace_bytes == 0 ? 0 : operation_->workspace_bytes + kCacheLine - 1;
}

const std::string& Plan::kernel() const { return operation_->kernel; }

Status Plan::run(std::span<const void* const> input_data, std::span<void* const> output_data,
                 std::span<std::byte> workspace, const Threads& threads) const {
  FQ_REQUIRE(workspace.size() >= workspace_size(), "the workspace has ", workspace.size(),
             " bytes, but the plan needs ", workspace_size());
  const uintptr_t misalignment = -reinterpret_cast<uintptr_t>(workspace.data()) % kCacheLine;
  const Arguments arguments{input_data, output_data,
                            workspace_size() == 0 ? nullptr : workspace.data() + misalignment};
  FQ_TRY(check_memory(*operation_, arguments));
  if (operation_->outputs.size() == 1 && output().numel() == 0) return {};
  return operation_->run(arguments, threads);
}

Status Plan::run(const void* input_data, void* output_data, std::span<std::byte> workspace,
                 const Threads& threads) const {
  return run({&input_data, 1}, {&output_data, 1}, workspace, threads);
}

}  // namespace fused_quant
