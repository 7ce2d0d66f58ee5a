#include <algorithm>
#include <vector>

#include "base/buffer.h"
#include "base/errors.h"
#include "base/layout.h"
#include "fused_quant/arrange.h"
#include "ops/conversion.h"
#include "ops/sequence.h"

namespace fused_quant {
namespace {

// ATen lets a tensor of sizes [0] stand among tensors of any rank.
bool is_placeholder(const Tensor& tensor) { return tensor.sizes == Dims{0}; }

template <class T>
void slice_unless_uniform(std::vector<T>& values, int64_t start, int64_t length) {
  if (values.size() > 1) values = {values.begin() + start, values.begin() + start + length};
}

// A non-empty range along one axis. The caller moves the data.
CheckedOperand slice_of(CheckedOperand operand, int64_t axis, int64_t start, int64_t length) {
  operand.tensor.sizes[axis] = length;
  if (operand.quantization.axis == axis) {
    slice_unless_uniform(operand.quantization.scales, start, length);
    slice_unless_uniform(operand.quantization.zero_points, start, length);
  }
  return operand;
}

Result<Dims> joined_sizes(std::span<const CheckedOperand> inputs, const Dims& model, int64_t axis) {
  Dims sizes = model;
  sizes[axis] = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_placeholder(inputs[i].tensor)) continue;
    const Dims& given = inputs[i].tensor.sizes;
    Dims expected = model;
    if (given.size() == model.size()) expected[axis] = given[axis];
    FQ_REQUIRE(given == expected, "tensors[", i, "] has sizes ", given, ", which differ from ",
               model, " on an axis other than ", axis);
    sizes[axis] += given[axis];
    FQ_REQUIRE(sizes[axis] <= kMaxBytes, "the result is too large: axis ", axis, " reaches ",
               sizes[axis]);
  }
  return sizes;
}

}  // namespace

Result<Plan> plan_cat(std::span<const Operand> tensors, int64_t dim, const Output& out,
                      const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_REQUIRE(!tensors.empty(), "tensors must not be empty");
  std::vector<CheckedOperand> inputs;
  for (const Operand& tensor : tensors) {
    FQ_ASSIGN(CheckedOperand input, check_operand("inp", tensor));
    inputs.push_back(std::move(input));
  }
  const auto first = std::ranges::find_if_not(tensors, is_placeholder, &Operand::tensor);
  const Tensor& model = (first == tensors.end() ? tensors.front() : *first).tensor;
  FQ_ASSIGN(const int64_t axis, check_axis("dim", dim, model.rank()));
  FQ_ASSIGN(const Dims sizes, joined_sizes(inputs, model.sizes, axis));
  FQ_ASSIGN(const CheckedOperand output,
            check_output(out, sizes, is_channels_last(tensors.front().tensor)));

  auto sequence = std::make_shared<Sequence>();
  sequence->outputs = {output.tensor};
  sequence->kernel = join("cat/", name(isa));
  const int64_t step = output.tensor.strides[axis] * element_size(out.dtype);
  int64_t start = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    sequence->inputs.push_back(inputs[i].tensor);
    if (inputs[i].tensor.numel() == 0) continue;
    const int64_t length = inputs[i].tensor.sizes[axis];
    FQ_ASSIGN(auto conversion, make_conversion(inputs[i], slice_of(output, axis, start, length),
                                               isa, options.threads));
    sequence->add_step(std::move(conversion), {Place::input(i)}, {Place::output() + start * step});
    start += length;
  }
  return make_plan(std::move(sequence));
}

}  // namespace fused_quant
