// TOSA's pooling and resizing, on the core's window operator.
#include <algorithm>

#include "base/layout.h"
#include "fused_quant/tosa.h"
#include "kernels/npu/family.h"
#include "ops/npu/checks.h"
#include "ops/sequence.h"
#include "ops/window/windowed.h"
#include "targets/dispatch.h"

namespace fused_quant::tosa {
namespace {

using enum DType;
using kernels::NpuKernels;

Status check_image(const Tensor& input) {
  FQ_TRY(check_input("input", input, {int8, int16}, 4));
  FQ_REQUIRE(std::find(input.sizes.begin() + 1, input.sizes.end(), 0) == input.sizes.end(),
             "only the batch of input may be empty, got sizes ", input.sizes);
  return {};
}

Status add_pool_axes(const Tensor& input, const Pool& pool, WindowProblem& problem) {
  FQ_TRY(check_image(input));
  FQ_ASSIGN(const Dims kernel, check_per_axis("kernel", pool.kernel, 2, 1));
  FQ_ASSIGN(const Dims stride, check_per_axis("stride", pool.stride, 2, 1));
  FQ_REQUIRE(pool.pad.size() == 1 || pool.pad.size() == 4, "pad must have 4 values, got ",
             pool.pad);
  FQ_ASSIGN(const Dims pad, check_per_axis("pad", pool.pad, 4, 0));
  for (const int64_t i : {0, 1}) {
    FQ_REQUIRE(std::max(pad[2 * i], pad[2 * i + 1]) < kernel[i], "pad is ", pad,
               ", which must be less than kernel, ", kernel);
    AxisMap& map = problem.axis(i);
    map = {.input_size = input.sizes[1 + i],
           .kernel_size = kernel[i],
           .stride = stride[i],
           .padding = pad[2 * i]};
    FQ_ASSIGN(map.output_size, count_windows(map.input_size + pad[2 * i] + pad[2 * i + 1],
                                             kernel[i], stride[i], 1 + i));
  }
  return {};
}

Result<AxisMap> resized_axis(int64_t size, const Resize& resize, int64_t axis) {
  constexpr IntegerRange kSizes = {1, 16383};
  const int64_t numerator = resize.scale[2 * axis];
  const int64_t denominator = resize.scale[2 * axis + 1];
  FQ_TRY(check_range("the height and width of input", size, kSizes));
  FQ_TRY(check_range("a numerator in scale", numerator, {1, 2048}));
  FQ_TRY(check_range("a denominator in scale", denominator, {1, 16 * numerator - 1}));
  FQ_TRY(check_range("offset", resize.offset[axis], {-numerator, 16 * numerator - 1}));
  FQ_TRY(check_range("border", resize.border[axis], {-16 * numerator, numerator - 1}));
  const int64_t length = (size - 1) * numerator - resize.offset[axis] + resize.border[axis];
  FQ_REQUIRE(length % denominator == 0, "the denominator in scale, ", denominator,
             ", must exactly divide (size - 1) * numerator - offset + border, which is ", length,
             " on axis ", 1 + axis);
  FQ_TRY(check_range("the height and width of output", length / denominator + 1, kSizes));
  return AxisMap{.kind = resize.mode == ResizeMode::nearest ? AxisMap::Kind::rational_nearest
                                                            : AxisMap::Kind::rational_linear,
                 .input_size = size,
                 .output_size = length / denominator + 1,
                 .stride = denominator,
                 .padding = -resize.offset[axis],
                 .scale = static_cast<float>(denominator) / static_cast<float>(numerator),
                 .unit = numerator};
}

// The window operator takes its tensors channels first.
Result<Plan> plan_image(WindowProblem problem,
                        kernels::WindowKernels::Function NpuKernels::* kernel, CheckedOperand input,
                        DType dtype, int64_t output_zp, const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  const Dims& sizes = input.tensor.sizes;
  FQ_ASSIGN(const Tensor result, check_result(dtype, {sizes[0], problem.axis(0).output_size,
                                                      problem.axis(1).output_size, sizes[3]}));
  auto sequence = std::make_shared<Sequence>();
  sequence->inputs = {input.tensor};
  sequence->outputs = {result};

  const Dims channels_first = {0, 3, 1, 2};
  input.tensor = permuted(input.tensor, channels_first);
  const CheckedOperand output = unscaled(permuted(result, channels_first), output_zp);
  problem.kernel = targets::kernels_for<NpuKernels>(isa).*kernel;
  auto windowed = make_windowed(problem, input, output, isa, options.threads);
  sequence->kernel = windowed->kernel;
  sequence->add_step(std::move(windowed), {Place::input()}, {Place::output()});
  return make_plan(std::move(sequence));
}

}  // namespace

Result<Plan> plan_avg_pool2d(const Tensor& input, int64_t input_zp, int64_t output_zp,
                             const Pool& pool, const PlanOptions& options) {
  WindowProblem problem{"avg_pool2d", Reduction::average, 2};
  FQ_TRY(add_pool_axes(input, pool, problem));
  FQ_TRY(check_zero_point("input_zp", input_zp, input.dtype));
  FQ_TRY(check_zero_point("output_zp", output_zp, input.dtype));
  const int64_t most = int64_t{1} << (input.dtype == int8 ? 23 : 16);
  const int64_t pixels = problem.axis(0).most_taps() * problem.axis(1).most_taps();
  FQ_REQUIRE_AS(unsupported, pixels <= most, "kernel covers ", pixels,
                " pixels, but int32 holds the sum of only ", most, " values of ", input.dtype);
  return plan_image(problem, &NpuKernels::average, unscaled(input, input_zp), input.dtype,
                    output_zp, options);
}

Result<Plan> plan_max_pool2d(const Tensor& input, const Pool& pool, const PlanOptions& options) {
  WindowProblem problem{"max_pool2d", Reduction::maximum, 2};
  FQ_TRY(add_pool_axes(input, pool, problem));
  return plan_image(problem, &NpuKernels::maximum, unscaled(input), input.dtype, 0, options);
}

Result<Plan> plan_resize(const Tensor& input, const Resize& resize, const PlanOptions& options) {
  FQ_TRY(check_image(input));
  FQ_REQUIRE(resize.mode <= ResizeMode::bilinear, "mode is unknown");
  FQ_REQUIRE(resize.scale.size() == 4 && resize.offset.size() == 2 && resize.border.size() == 2,
             "scale, offset and border must have 4, 2 and 2 values, got ", resize.scale, ", ",
             resize.offset, " and ", resize.border);
  // The maximum of one pixel is that pixel, and interpolation here is a weighted sum.
  const bool nearest = resize.mode == ResizeMode::nearest;
  WindowProblem problem{"resize", nearest ? Reduction::maximum : Reduction::average, 2};
  for (const int64_t axis : {0, 1}) {
    FQ_ASSIGN(problem.axis(axis), resized_axis(input.sizes[1 + axis], resize, axis));
  }
  return plan_image(problem, nearest ? &NpuKernels::maximum : &NpuKernels::bilinear,
                    unscaled(input), nearest ? input.dtype : sum_type(input.dtype), 0, options);
}

}  // namespace fused_quant::tosa
