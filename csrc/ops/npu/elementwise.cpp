// TOSA's elementwise operators and its padding.
#include <algorithm>
#include <array>

#include "fused_quant/tosa.h"
#include "ops/copy.h"
#include "ops/elementwise/byte_maps.h"
#include "ops/npu/checks.h"
#include "ops/npu/map.h"
#include "ops/sequence.h"

namespace fused_quant::tosa {
namespace {

using enum DType;
using kernels::NpuKernels;

Result<Tensor> check_binary(const Tensor& input1, const Tensor& input2, DType result) {
  FQ_TRY(check_input("input1", input1, {int8, int16, int32}));
  FQ_TRY(check_input("input2", input2, {input1.dtype}, input1.rank()));
  Dims sizes = input1.sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) sizes[axis] = input2.sizes[axis];
    FQ_REQUIRE(input2.sizes[axis] == 1 || input2.sizes[axis] == sizes[axis], "input1 has sizes ",
               input1.sizes, " and input2 has sizes ", input2.sizes, ", which do not broadcast");
  }
  return check_result(result, sizes);
}

kernels::MapSettings clamping_to(IntegerRange range) {
  return {.min = static_cast<int32_t>(range.min), .max = static_cast<int32_t>(range.max)};
}

}  // namespace

Result<Plan> plan_table(const Tensor& input1, const Dims& table, const PlanOptions& options) {
  FQ_TRY(check_input("input1", input1, {int8, int16}));
  const bool bytes = input1.dtype == int8;
  const size_t entries = bytes ? 256 : 513;
  FQ_REQUIRE(table.size() == entries, "table must have ", entries, " values for ", input1.dtype,
             " input, got ", table.size());
  FQ_TRY(check_range("table", table, range_of(input1.dtype)));
  FQ_ASSIGN(const Tensor output, check_result(bytes ? int8 : int32, input1.sizes));
  if (!bytes) {
    return plan_map({.name = "table",
                     .kernel = &NpuKernels::interpolate,
                     .inputs = {input1},
                     .output = output,
                     .table = {table.begin(), table.end()}},
                    options);
  }
  FQ_ASSIGN(const Isa isa, check_options(options));
  std::array<uint8_t, 256> by_bits{};
  std::ranges::rotate_copy(table, table.begin() + 128, by_bits.begin());
  return make_plan(make_byte_table(by_bits, input1, output, isa, options.threads));
}

Result<Plan> plan_clamp(const Tensor& input, int64_t min_val, int64_t max_val,
                        const PlanOptions& options) {
  FQ_TRY(check_input("input", input, {int8, int16}));
  FQ_TRY(check_range("min_val", min_val, range_of(input.dtype)));
  FQ_TRY(check_range("max_val", max_val, range_of(input.dtype)));
  FQ_REQUIRE(min_val <= max_val, "min_val is ", min_val, ", above max_val, ", max_val);
  return plan_map({"clamp",
                   &NpuKernels::clamp,
                   clamping_to({min_val, max_val}),
                   {input},
                   contiguous(input.dtype, input.sizes)},
                  options);
}

Result<Plan> plan_negate(const Tensor& input1, int64_t input1_zp, int64_t output_zp,
                         const PlanOptions& options) {
  FQ_TRY(check_input("input1", input1, {int8, int16, int32}));
  FQ_TRY(check_zero_point("input1_zp", input1_zp, input1.dtype));
  FQ_TRY(check_zero_point("output_zp", output_zp, input1.dtype));
  kernels::MapSettings settings = clamping_to(range_of(input1.dtype));
  settings.input_zp = static_cast<int32_t>(input1_zp);
  settings.output_zp = static_cast<int32_t>(output_zp);
  return plan_map(
      {"negate", &NpuKernels::negate, settings, {input1}, contiguous(input1.dtype, input1.sizes)},
      options);
}

Result<Plan> plan_mul(const Tensor& input1, const Tensor& input2, int64_t shift,
                      const PlanOptions& options) {
  FQ_ASSIGN(const Tensor output, check_binary(input1, input2, int32));
  FQ_TRY(check_range("shift", shift, {0, 63}));
  FQ_REQUIRE(shift == 0 || input1.dtype == int32, "shift must be 0 for ", input1.dtype, ", got ",
             shift);
  return plan_map({"mul",
                   &NpuKernels::multiply,
                   {.shift = static_cast<int32_t>(shift)},
                   {input1, input2},
                   output},
                  options);
}

Result<Plan> plan_arithmetic_right_shift(const Tensor& input1, const Tensor& input2, bool round,
                                         const PlanOptions& options) {
  FQ_ASSIGN(const Tensor output, check_binary(input1, input2, input1.dtype));
  const auto most = static_cast<int32_t>(8 * element_size(input1.dtype) - 1);
  return plan_map({.name = "arithmetic_right_shift",
                   .kernel = &NpuKernels::shift_right,
                   .settings = {.max = most, .round = round},
                   .inputs = {input1, input2},
                   .output = output,
                   .complaint = join("the values of input2 must be between 0 and ", most, " for ",
                                     input1.dtype)},
                  options);
}

// The core's own padding takes a real number, and float32 cannot hold every int32.
Result<Plan> plan_pad(const Tensor& input1, const Dims& padding, int64_t pad_const,
                      const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_TRY(check_input("input1", input1, {int8, int16, int32}));
  FQ_REQUIRE(input1.rank() > 0, "input1 must have at least one axis");
  FQ_REQUIRE(std::ssize(padding) == 2 * input1.rank(),
             "padding must have two values for each of the ", input1.rank(), " axes, got ",
             padding);
  FQ_TRY(check_range("padding", padding, {0, kMaxGeometry}));
  FQ_TRY(check_range("pad_const", pad_const, range_of(input1.dtype)));
  Dims sizes = input1.sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] += padding[2 * axis] + padding[2 * axis + 1];
  FQ_ASSIGN(Tensor rest, check_result(input1.dtype, sizes));

  auto sequence = std::make_shared<Sequence>();
  sequence->inputs = {input1};
  sequence->outputs = {rest};
  sequence->kernel = join("pad/", name(isa));
  // Each axis fills both ends of what the axes before it have left.
  Place start = Place::output();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t step = rest.strides[axis] * element_size(rest.dtype);
    const auto fill = [&](int64_t first, int64_t count) {
      rest.sizes[axis] = count;
      sequence->add_step(make_fill(&pad_const, rest, isa, options.threads), {},
                         {start + first * step});
    };
    fill(0, padding[2 * axis]);
    fill(padding[2 * axis] + input1.sizes[axis], padding[2 * axis + 1]);
    rest.sizes[axis] = input1.sizes[axis];
    start = start + padding[2 * axis] * step;
  }
  sequence->add_step(make_copy(input1, rest, isa, options.threads), {Place::input()}, {start});
  return make_plan(std::move(sequence));
}

}  // namespace fused_quant::tosa
