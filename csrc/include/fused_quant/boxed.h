// Any operator of kernels.yaml, called by name with its arguments in schema order. Adapters and
// graph executors go through this and so know no operator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fused_quant/convolution.h"
#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// One schema argument. std::monostate is None. An integer is accepted for a float, and a list of
// integers for a list of floats.
using Argument = std::variant<std::monostate, Tensor, std::vector<Tensor>, DType, bool, int64_t,
                              double, Dims, std::vector<double>, std::string>;

// Where planning gets prepared weights, so that several plans can share them.
class WeightStore {
 public:
  virtual ~WeightStore() = default;
  virtual Result<Weights> get(const Operand& weight, const ConvolutionOptions& options) = 0;
};

struct CallOptions {
  PlanOptions plan;
  // By result. One that is missing or absent gets the operator's default.
  std::vector<std::optional<Dims>> out_strides;
  WeightStore* weights = nullptr;  // If null, the plan gets a copy of its own.
};

class ArgumentReader;

// `arguments` are always those of the functional form, without `out`.
struct Operator {
  std::string_view name;  // Such as "convolution".
  // This many leading arguments are the plan's inputs; a list counts once and gives all its
  // tensors. Planning does not read their data. All other tensors are constants, which it reads.
  size_t input_arguments;
  Result<Plan> (*planner)(ArgumentReader& arguments);
  bool has_weight = false;  // Whether argument 1 goes to the WeightStore.

  Result<Plan> plan(std::span<const Argument> arguments, const CallOptions& options = {}) const;

  // Runs a plan that was made from arguments like these. It refuses outputs that overlap any of
  // them, constants included.
  Status run(const Plan& plan, std::span<const Argument> arguments,
             std::span<void* const> output_data, std::span<std::byte> workspace,
             const Threads& threads = {}) const;
};

std::span<const Operator> operators();
Result<const Operator*> find_operator(std::string_view name);

// Fails if `out`, were it at `data`, could share a byte with a tensor among `arguments`.
Status check_no_overlap(const Tensor& out, const void* data, std::span<const Argument> arguments);

}  // namespace fused_quant
