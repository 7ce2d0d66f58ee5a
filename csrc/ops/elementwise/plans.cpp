#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/layout.h"
#include "fused_quant/elementwise.h"
#include "ops/conversion.h"
#include "ops/elementwise/formula.h"

namespace fused_quant {
namespace {

using kernels::Formula;

Result<Dims> broadcast_sizes(const Dims& inp, const Dims& other) {
  const bool inp_longer = inp.size() >= other.size();
  Dims sizes = inp_longer ? inp : other;
  const Dims& shorter = inp_longer ? other : inp;
  auto size = sizes.end() - std::ssize(shorter);
  for (const int64_t given : shorter) {
    FQ_REQUIRE(given == *size || given == 1 || *size == 1, "inp has sizes ", inp,
               " and other has sizes ", other, ", which do not broadcast");
    if (given != 1) *size = given;
    ++size;
  }
  return sizes;
}

Result<Plan> plan_unary(Formula formula, const Operand& inp, const Output& out,
                        const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(const CheckedOperand input, check_operand("inp", inp));
  FQ_ASSIGN(const CheckedOperand output,
            check_output(out, inp.tensor.sizes, is_channels_last(inp.tensor)));
  FQ_ASSIGN(auto operation,
            formula == Formula::identity
                ? make_conversion(input, output, isa, options.threads)
                : make_elementwise({formula, {input}, output}, isa, options.threads));
  return make_plan(std::move(operation));
}

Result<Plan> plan_binary(Formula formula, float alpha, const Operand& inp, const Operand& other,
                         const Output& out, const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(const CheckedOperand first, check_operand("inp", inp));
  FQ_ASSIGN(const CheckedOperand second, check_operand("other", other));
  FQ_ASSIGN(const Dims sizes, broadcast_sizes(inp.tensor.sizes, other.tensor.sizes));
  const Tensor& model = inp.tensor.sizes == sizes ? inp.tensor : other.tensor;
  FQ_ASSIGN(const CheckedOperand output,
            check_output(out, sizes, model.sizes == sizes && is_channels_last(model)));
  FQ_ASSIGN(auto operation,
            make_elementwise({formula, {first, second}, output, alpha}, isa, options.threads));
  return make_plan(std::move(operation));
}

}  // namespace

Result<Plan> plan_convert(const Operand& inp, const Output& out, const PlanOptions& options) {
  return plan_unary(Formula::identity, inp, out, options);
}

Result<Plan> plan_relu(const Operand& inp, const Output& out, const PlanOptions& options) {
  return plan_unary(Formula::relu, inp, out, options);
}

Result<Plan> plan_hardswish(const Operand& inp, const Output& out, const PlanOptions& options) {
  return plan_unary(Formula::hardswish, inp, out, options);
}

Result<Plan> plan_add(const Operand& inp, const Operand& other, double alpha, const Output& out,
                      const PlanOptions& options) {
  FQ_REQUIRE(std::abs(alpha) <= std::numeric_limits<float>::max(),
             "alpha must be a finite float32, got ", alpha);
  return plan_binary(alpha == 1 ? Formula::add : Formula::scaled_add, static_cast<float>(alpha),
                     inp, other, out, options);
}

Result<Plan> plan_mul(const Operand& inp, const Operand& other, const Output& out,
                      const PlanOptions& options) {
  return plan_binary(Formula::mul, 1, inp, other, out, options);
}

}  // namespace fused_quant
