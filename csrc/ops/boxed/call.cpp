#include <algorithm>

#include "base/errors.h"
#include "base/layout.h"
#include "fused_quant/boxed.h"
#include "ops/boxed/reader.h"
#include "ops/boxed/tensors.h"

namespace fused_quant {

Result<const Operator*> find_operator(std::string_view name) {
  const auto found = std::ranges::find(operators(), name, &Operator::name);
  FQ_REQUIRE_AS(unsupported, found != operators().end(), "there is no operator '", name, "'");
  return &*found;
}

Result<Plan> Operator::plan(std::span<const Argument> arguments, const CallOptions& options) const {
  ArgumentReader reader(arguments, options);
  return planner(reader);
}

Status check_no_overlap(const Tensor& out, const void* data, std::span<const Argument> arguments) {
  for (size_t position = 0; position < arguments.size(); ++position) {
    for (const Tensor& tensor : tensors_in(arguments[position])) {
      FQ_REQUIRE(!may_overlap_at(out, data, tensor, tensor.data),
                 "out overlaps the input at position ", position);
    }
  }
  return {};
}

Status Operator::run(const Plan& plan, std::span<const Argument> arguments,
                     std::span<void* const> output_data, std::span<std::byte> workspace,
                     const Threads& threads) const {
  for (size_t i = 0; i < std::min(output_data.size(), plan.outputs().size()); ++i) {
    FQ_TRY(check_no_overlap(plan.outputs()[i], output_data[i], arguments));
  }
  std::vector<const void*> input_data;
  input_data.reserve(plan.inputs().size());
  for (const Argument& argument : arguments.first(std::min(input_arguments, arguments.size()))) {
    for (const Tensor& tensor : tensors_in(argument)) input_data.push_back(tensor.data);
  }
  return plan.run(input_data, output_data, workspace, threads);
}

}  // namespace fused_quant
