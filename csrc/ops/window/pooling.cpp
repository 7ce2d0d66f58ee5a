#include "fused_quant/pooling.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/layout.h"
#include "ops/window/planning.h"

namespace fused_quant {
namespace {

// With ceil_mode, a last partial window counts unless it starts in the padding.
int64_t sliding_output_size(const AxisMap& map, bool ceil_mode) {
  const int64_t room = map.input_size + 2 * map.padding - (map.kernel_size - 1) * map.dilation - 1;
  if (!ceil_mode) return floor_div(room, map.stride) + 1;
  const int64_t last = floor_div(room + map.stride - 1, map.stride);
  return last * map.stride >= map.input_size + map.padding ? last : last + 1;
}

Status add_sliding_axes(const PoolOptions& pool, const Tensor& inp, WindowProblem& problem) {
  const int64_t axes = problem.spatial_axes;
  FQ_ASSIGN(const Dims kernel_size, check_per_axis("kernel_size", pool.kernel_size, axes, 1));
  FQ_ASSIGN(const Dims stride,
            check_per_axis("stride", pool.stride.empty() ? kernel_size : pool.stride, axes, 1));
  FQ_ASSIGN(const Dims padding, check_per_axis("padding", pool.padding, axes, 0));
  FQ_ASSIGN(const Dims dilation, check_per_axis("dilation", pool.dilation, axes, 1));
  for (int64_t axis = 0; axis < axes; ++axis) {
    FQ_REQUIRE(padding[axis] <= kernel_size[axis] / 2, "padding is ", padding,
               ", which is more than half of kernel_size, ", kernel_size);
    AxisMap& map = problem.axis(axis);
    map = {.input_size = inp.sizes[inp.rank() - axes + axis],
           .kernel_size = kernel_size[axis],
           .stride = stride[axis],
           .padding = padding[axis],
           .dilation = dilation[axis],
           .counts_padding = problem.reduction == Reduction::average && pool.count_include_pad};
    map.output_size = sliding_output_size(map, pool.ceil_mode);
    FQ_REQUIRE(map.output_size > 0, "kernel_size ", kernel_size, " with dilation ", dilation,
               " and padding ", padding, " does not fit inp, whose sizes are ", inp.sizes);
  }
  return {};
}

Result<Tensor> check_indices_output(const WindowProblem& problem, const Tensor& inp,
                                    const Dims& sizes, const std::optional<Dims>& strides) {
  Tensor indices =
      is_channels_last(inp) ? channels_last(DType::int64, sizes) : contiguous(DType::int64, sizes);
  if (strides) indices.strides = *strides;
  FQ_TRY(check_tensor("indices", indices));
  FQ_REQUIRE(has_distinct_elements(indices), "indices overlaps itself: it has sizes ", sizes,
             " and strides ", indices.strides);
  int64_t spread = 0;
  for (const AxisMap& map : problem.axes) spread = spread * map.input_size + map.reach(1) - 1;
  FQ_REQUIRE_AS(unsupported, spread <= kMaxGeometry, "the indices of one window span ", spread,
                " elements; the most is ", kMaxGeometry);
  return indices;
}

struct SlidingPool {
  WindowProblem problem;
  CheckedOperand input;
  CheckedOperand output;
};

Result<SlidingPool> check_sliding(WindowProblem problem, const Operand& inp,
                                  const PoolOptions& pool, const Output& out) {
  FQ_ASSIGN(CheckedOperand input, check_spatial_input(inp, problem.spatial_axes));
  FQ_TRY(add_sliding_axes(pool, inp.tensor, problem));
  FQ_ASSIGN(CheckedOperand output, check_window_output(problem, inp.tensor, out));
  return SlidingPool{std::move(problem), std::move(input), std::move(output)};
}

}  // namespace

Result<Plan> plan_max_pool(const Operand& inp, const PoolOptions& pool, const Output& out,
                           const PlanOptions& options) {
  FQ_ASSIGN(const SlidingPool checked,
            check_sliding({"max_pool", Reduction::maximum, pool.spatial_axes}, inp, pool, out));
  return plan_windowed(checked.problem, checked.input, checked.output, options);
}

Result<Plan> plan_max_pool_with_indices(const Operand& inp, const PoolOptions& pool,
                                        const Output& out,
                                        const std::optional<Dims>& indices_strides,
                                        const PlanOptions& options) {
  FQ_ASSIGN(SlidingPool checked,
            check_sliding({"max_pool", Reduction::maximum, pool.spatial_axes}, inp, pool, out));
  FQ_ASSIGN(checked.problem.indices,
            check_indices_output(checked.problem, inp.tensor, checked.output.tensor.sizes,
                                 indices_strides));
  return plan_windowed(checked.problem, checked.input, checked.output, options);
}

Result<Plan> plan_avg_pool(const Operand& inp, const PoolOptions& pool, const Output& out,
                           const PlanOptions& options) {
  FQ_REQUIRE(pool.divisor_override != 0, "divisor_override must not be 0");
  FQ_REQUIRE(std::ranges::all_of(pool.dilation, [](int64_t step) { return step == 1; }),
             "the dilation of an average must be 1, got ", pool.dilation);
  FQ_ASSIGN(SlidingPool checked,
            check_sliding({"avg_pool", Reduction::average, pool.spatial_axes}, inp, pool, out));
  checked.problem.divisor = pool.divisor_override.value_or(0);
  int64_t volume = 1;
  for (const AxisMap& map : checked.problem.axes) volume = saturating_mul(volume, map.kernel_size);
  FQ_REQUIRE(volume <= kMaxGeometry * kMaxGeometry, "kernel_size is too large: ", pool.kernel_size);
  return plan_windowed(checked.problem, checked.input, checked.output, options);
}

Result<Plan> plan_adaptive_avg_pool(const Operand& inp, int64_t spatial_axes,
                                    const Dims& output_size, const Output& out,
                                    const PlanOptions& options) {
  FQ_ASSIGN(const CheckedOperand input, check_spatial_input(inp, spatial_axes));
  FQ_ASSIGN(const Dims sizes, check_per_axis("output_size", output_size, spatial_axes, 0));
  WindowProblem problem{"adaptive_avg_pool", Reduction::average, spatial_axes};
  for (int64_t axis = 0; axis < spatial_axes; ++axis) {
    problem.axis(axis) = {AxisMap::Kind::adaptive,
                          inp.tensor.sizes[inp.tensor.rank() - spatial_axes + axis], sizes[axis]};
  }
  FQ_ASSIGN(const CheckedOperand output, check_window_output(problem, inp.tensor, out));
  return plan_windowed(problem, input, output, options);
}

}  // namespace fused_quant
