#include "ops/elementwise/formula.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "ops/elementwise/byte_maps.h"
#include "ops/encoding.h"

namespace fused_quant {
namespace {

using kernels::Formula;

bool is_plain_bytes(const CheckedOperand& operand) { return Encoding::of(operand).plain_bytes(); }

// Runs the float path on each of the 256 inputs.
Result<std::shared_ptr<const Operation>> tabulate(const ElementwiseProblem& problem, Isa isa,
                                                  int threads) {
  std::array<uint8_t, 256> bytes{};
  std::array<uint8_t, 256> values{};
  std::iota(bytes.begin(), bytes.end(), 0);
  ElementwiseProblem every_byte = problem;
  for (Tensor* tensor : {&every_byte.inputs[0].tensor, &every_byte.output.tensor}) {
    *tensor = contiguous(tensor->dtype, {256});
  }
  const void* source = bytes.data();
  void* destination = values.data();
  // Contiguous tensors need no workspace.
  FQ_TRY(make_float_elementwise(every_byte, isa, 1)
             ->run({{&source, 1}, {&destination, 1}, nullptr}, {}));
  return make_byte_table(values, problem.inputs[0].tensor, problem.output.tensor, isa, threads);
}

// Whether every intermediate is finite and every result well under 2^31 steps.
bool is_bounded(const kernels::ByteArithmetic& arithmetic) {
  const float first = 256 * arithmetic.first_scale;
  const float second = 256 * arithmetic.second_scale;
  const float largest = arithmetic.formula == Formula::mul
                            ? first * second
                            : first + std::abs(arithmetic.alpha) * second;
  return largest * arithmetic.reciprocal < 0x1p30F;
}

}  // namespace

Result<std::shared_ptr<const Operation>> make_elementwise(const ElementwiseProblem& problem,
                                                          Isa isa, int threads) {
  const auto& [formula, inputs, output, alpha] = problem;
  if (is_plain_bytes(output) && std::ranges::all_of(inputs, is_plain_bytes)) {
    if (inputs.size() == 1) return tabulate(problem, isa, threads);
    const kernels::ByteArithmetic arithmetic{
        .formula = formula,
        .alpha = alpha,
        .first_scale = inputs[0].quantization.scale(),
        .second_scale = inputs[1].quantization.scale(),
        .reciprocal = reciprocal_of(output.quantization.scale()),
        .first = Encoding::of(inputs[0]).byte_format(),
        .second = Encoding::of(inputs[1]).byte_format(),
        .out = Encoding::of(output).byte_format()};
    if (is_bounded(arithmetic)) {
      return make_byte_arithmetic(arithmetic, {inputs[0].tensor, inputs[1].tensor}, output.tensor,
                                  isa, threads);
    }
  }
  return make_float_elementwise(problem, isa, threads);
}

}  // namespace fused_quant
