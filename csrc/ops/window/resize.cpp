#include "fused_quant/resize.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "ops/conversion.h"
#include "ops/copy.h"
#include "ops/window/planning.h"

namespace fused_quant {
namespace {

// The output's size and the step between its samples, from a scale factor.
Status scale_axis(double factor, AxisMap& map) {
  const double size = std::floor(static_cast<double>(map.input_size) * factor);
  FQ_REQUIRE(size >= 1 && size <= kMaxGeometry, "scale_factors has ", factor,
             ", which would turn size ", map.input_size, " into ", size);
  map.output_size = static_cast<int64_t>(size);
  map.scale = static_cast<float>(1 / factor);
  return {};
}

Status add_resized_axes(const ResizeOptions& resize, AxisMap::Kind kind, const Tensor& inp,
                        WindowProblem& problem) {
  const int64_t axes = problem.spatial_axes;
  FQ_REQUIRE(resize.output_size.has_value() != resize.scale_factors.has_value(),
             "exactly one of output_size and scale_factors must be given");
  FQ_ASSIGN(const Dims sizes,
            check_per_axis("output_size", resize.output_size.value_or(Dims{1}), axes, 1));
  const std::vector<double> factors = resize.scale_factors.value_or(std::vector<double>{1});
  FQ_REQUIRE(factors.size() == 1 || std::ssize(factors) == axes,
             "scale_factors must have one value, or one for each of the ", axes,
             " spatial axes, got ", factors.size());
  for (int64_t axis = 0; axis < axes; ++axis) {
    AxisMap& map = problem.axis(axis);
    map = {kind, inp.sizes[inp.rank() - axes + axis], sizes[axis]};
    map.scale = static_cast<float>(map.input_size) / static_cast<float>(map.output_size);
    if (resize.scale_factors) FQ_TRY(scale_axis(factors[factors.size() == 1 ? 0 : axis], map));
    if (kind == AxisMap::Kind::linear && resize.align_corners) {
      map.aligns_corners = true;
      map.scale = static_cast<float>(map.input_size - 1) /
                  static_cast<float>(std::max<int64_t>(map.output_size - 1, 1));
    }
  }
  return {};
}

// ATen samples small contiguous images with a kernel of its own, which drops the fraction of a
// factor such as 2.01 if the size comes out exactly equal or double.
void round_factors_of_small_images(WindowProblem& problem) {
  const auto& [depth, height, width] = problem.axes;
  if (problem.spatial_axes != 2 || height.output_size + width.output_size > 128) return;
  for (AxisMap& map : problem.axes) {
    if (map.output_size == map.input_size) map.scale = 1;
    if (map.output_size == 2 * map.input_size) map.scale = 0.5F;
  }
}

// Whether each input is simply repeated. Float32 positions can spoil that for a whole factor.
bool repeats_inputs(const AxisMap& map) {
  constexpr int64_t kMostToCheck = int64_t{1} << 20;
  if (map.output_size % map.input_size != 0) return false;
  const int64_t repeats = map.output_size / map.input_size;
  if (repeats <= 2 && map.scale * static_cast<float>(repeats) == 1) return true;
  if (map.input_size > kMostToCheck) return false;
  for (int64_t input = 0; input < map.input_size; ++input) {
    const int64_t first = input * repeats;
    if (map.at(first).start != input || map.at(first + repeats - 1).start != input) return false;
  }
  return true;
}

// Many planes with short rows are faster transposed than copied row by row.
bool has_short_rows(const Tensor& inp, int64_t spatial_axes) {
  const int64_t width = inp.sizes.back();
  return inp.strides.back() == 1 && width < 48 && inp.sizes[inp.rank() - spatial_axes - 1] > width;
}

// Each spatial axis is split into [input, repeat], and the source stands still along the repeats.
Result<Plan> plan_repetition(const WindowProblem& problem, const CheckedOperand& inp,
                             const CheckedOperand& out, const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  const Conversions conversions = Conversions::for_moving(inp, out);
  Tensor from = conversions.input().tensor;
  Tensor to = conversions.output().tensor;
  for (int64_t axis = inp.tensor.rank() - problem.spatial_axes; axis < inp.tensor.rank(); ++axis) {
    const int64_t repeats = to.sizes[axis] / from.sizes[axis];
    from.sizes.push_back(repeats);
    from.strides.push_back(0);
    to.strides.push_back(to.strides[axis]);
    to.strides[axis] *= repeats;
  }
  to.sizes = from.sizes;
  auto copy = make_copy(from, to, isa, options.threads);
  copy->inputs = {conversions.input().tensor};
  copy->outputs = {conversions.output().tensor};
  return conversions.around(std::move(copy), isa, options.threads);
}

}  // namespace

Result<Plan> plan_upsample_nearest(const Operand& inp, const ResizeOptions& resize,
                                   const Output& out, const PlanOptions& options) {
  FQ_ASSIGN(const CheckedOperand input, check_spatial_input(inp, resize.spatial_axes));
  // The maximum of one pixel is that pixel.
  WindowProblem problem{"upsample_nearest", Reduction::maximum, resize.spatial_axes};
  FQ_TRY(add_resized_axes(resize, AxisMap::Kind::nearest, inp.tensor, problem));
  round_factors_of_small_images(problem);
  FQ_ASSIGN(const CheckedOperand output, check_window_output(problem, inp.tensor, out));
  return !has_short_rows(inp.tensor, resize.spatial_axes) &&
                 std::ranges::all_of(problem.axes, repeats_inputs)
             ? plan_repetition(problem, input, output, options)
             : plan_windowed(problem, input, output, options);
}

Result<Plan> plan_upsample_bilinear(const Operand& inp, const ResizeOptions& resize,
                                    const Output& out, const PlanOptions& options) {
  FQ_REQUIRE(resize.spatial_axes == 2, "spatial_axes must be 2, got ", resize.spatial_axes);
  FQ_ASSIGN(const CheckedOperand input, check_spatial_input(inp, resize.spatial_axes));
  WindowProblem problem{"upsample_bilinear", Reduction::bilinear, resize.spatial_axes};
  FQ_TRY(add_resized_axes(resize, AxisMap::Kind::linear, inp.tensor, problem));
  FQ_ASSIGN(const CheckedOperand output, check_window_output(problem, inp.tensor, out));
  return plan_windowed(problem, input, output, options);
}

}  // namespace fused_quant
