#include "ops/convolution/layer.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/convolution/by_density.h"
#include "ops/convolution/driver.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

using Steps = std::vector<LayerStep>;

// Keeps outputs first, first + step, ... of an axis, but says nothing yet of what they read.
void select_outputs(Layer& layer, int64_t index, int64_t first, int64_t step, int64_t count) {
  Axis& axis = layer.axes[index];
  layer.output_offset += first * axis.output_stride;
  axis.output_stride *= count > 1 ? step : 1;
  axis.output = count;
  for (Quantization* qparams : {&layer.inp_qparams, &layer.out_qparams}) {
    if (qparams->axis != index) continue;
    const auto select = [&](auto& values) {
      if (values.size() == 1) return;
      for (int64_t i = 0; i < count; ++i) values[i] = values[first + i * step];
      values.resize(count);
    };
    select(qparams->scales);
    select(qparams->zero_points);
  }
}

Result<Epilogue> make_epilogue(const LayerContext& context, const Layer& layer,
                               const Filters& filters, const Algorithm& algorithm) {
  const bool integer = layer.inp_qparams.quantized;
  const IntegerRange range = range_of(integer ? layer.input.dtype : DType::int8);
  const int64_t zero_point = layer.inp_qparams.zero_point();
  const int64_t largest_input = std::max(range.max - zero_point, zero_point - range.min);
  const auto sum = [&](int64_t channel) {
    if (!integer) return ChannelSum{.bias = context.bias[channel]};
    return ChannelSum{.unit = double{layer.inp_qparams.scale()} * filters.scale(channel),
                      .bias = context.bias[channel],
                      .excess = algorithm.zero_point() * filters.sums(channel).sum,
                      .bound = largest_input * filters.sums(channel).magnitude};
  };
  // Twice the largest sum that these types could give.
  const double limit = 2.0 * static_cast<double>(context.weights.filter_size) *
                       static_cast<double>(range.max - range.min + 1) * 256;
  return Epilogue::make(targets::kernels_for<kernels::ConvolutionKernels>(context.isa),
                        {.channels = filters.channels().outputs(),
                         .sum = sum,
                         .integer = integer,
                         .whole_bias_limit = context.integer_result ? INFINITY : limit,
                         .largest_product = int64_t{algorithm.form().largest} *
                                            std::max(filters.max(), -filters.min()),
                         .out_type = layer.output.dtype,
                         .out = layer.out_qparams,
                         .integer_result = context.integer_result});
}

Result<std::shared_ptr<const Operation>> plan_problem(const LayerContext& context,
                                                      const Layer& layer, const Filters& filters,
                                                      Problem problem) {
  // Only an algorithm gives the epilogue its constants, but nearly every 8-bit result qualifies.
  problem.byte_results = problem.float_formula && element_size(layer.output.dtype) == 1;
  FQ_ASSIGN(Choice choice, choose(problem, filters, context.isa, context.options));
  FQ_ASSIGN(Epilogue epilogue, make_epilogue(context, layer, filters, *choice.algorithm));
  problem.byte_results = epilogue.makes_bytes();
  if (choice.algorithm->needs_byte_epilogue() && !problem.byte_results) {
    FQ_ASSIGN(choice, choose(problem, filters, context.isa, context.options));
    FQ_ASSIGN(epilogue, make_epilogue(context, layer, filters, *choice.algorithm));
  }
  const auto driver = [&](Choice chosen, Epilogue formula) -> std::shared_ptr<const Operation> {
    return std::make_shared<Driver>(std::move(chosen), std::move(formula), std::vector{context.inp},
                                    context.out);
  };
  std::optional<SparseChoice> sparse = choose_sparse(problem, filters, context.options, choice);
  auto dense = driver(std::move(choice), std::move(epilogue));
  if (!sparse) return dense;
  FQ_ASSIGN(epilogue, make_epilogue(context, layer, filters, *sparse->choice.algorithm));
  return by_density(problem, std::move(dense),
                    driver(std::move(sparse->choice), std::move(epilogue)), sparse->most_density);
}

Status add_steps(const LayerContext& context, Layer layer, const Filters& filters, Steps& steps);

// One step for each output of an axis.
Status add_slices(const LayerContext& context, Layer layer, int64_t index, const Filters& filters,
                  Steps& steps) {
  const auto take = [&](Quantization& qparams) {
    return qparams.axis == index ? std::exchange(qparams, qparams.at(0)) : Quantization{};
  };
  const Quantization inp = take(layer.inp_qparams);
  const Quantization out = take(layer.out_qparams);
  for (int64_t i = 0; i < layer.axes[index].output; ++i) {
    Layer slice = layer;
    select_outputs(slice, index, i, 1, 1);
    slice.axes[index].before -= i * slice.axes[index].stride;
    if (inp.quantized) slice.inp_qparams = inp.at(i);
    if (out.quantized) slice.out_qparams = out.at(i);
    FQ_TRY(add_steps(context, std::move(slice), filters, steps));
  }
  return {};
}

Status add_steps(const LayerContext& context, Layer layer, const Filters& filters, Steps& steps) {
  for (const int64_t axis : {layer.inp_qparams.axis, layer.out_qparams.axis}) {
    if (axis != kNoAxis && axis != kChannelAxis) {
      return add_slices(context, std::move(layer), axis, filters, steps);
    }
  }
  for (Axis& axis : layer.axes) {
    if (axis.before >= 0 || -axis.before >= axis.input) continue;
    layer.input_offset -= axis.before * axis.input_stride;
    axis.input += std::exchange(axis.before, 0);
  }
  Problem problem{.channels = filters.channels(),
                  .input = layer.input,
                  .output = layer.output,
                  .zero_point = layer.inp_qparams.zero_point(),
                  .float_formula = !context.integer_result};
  if (problem.channels.inputs() == 1)
    problem.input.channel_stride = element_size(layer.input.dtype);
  if (filters.size() == 0) {
    problem.channels = {1, 0, filters.channels().outputs()};
    for (Axis& axis : layer.axes) {
      axis = {.input = axis.output, .output = axis.output, .output_stride = axis.output_stride};
    }
  }
  layer.axes = merge_axes(layer.axes, problem.planar_input());
  if (layer.axes.size() > kAxes) return add_slices(context, std::move(layer), 0, filters, steps);
  std::ranges::copy_backward(layer.axes, problem.axes.end());

  FQ_ASSIGN(auto operation, plan_problem(context, layer, filters, problem));
  steps.push_back({std::move(operation), layer.input_offset, layer.output_offset});
  return {};
}

// Input i and tap t land on output i * stride + t * dilation - before. So the taps of one phase
// make every stride-th output, by an ordinary convolution with stride 1.
Status add_transposed(const LayerContext& context, const Layer& layer, Steps& steps) {
  const PreparedWeights& weights = context.weights;
  const int64_t first_spatial = std::ssize(layer.axes) - std::ssize(weights.windows);
  int64_t residues = 1;
  for (const Window& window : weights.windows) residues = saturating_mul(residues, window.stride);
  if (std::ssize(weights.phases) - 1 < residues) {
    FQ_TRY(add_steps(context, layer, weights.phases.back().filters, steps));
  }
  for (const Phase& phase : weights.phases) {
    Layer part = layer;
    bool has_outputs = !phase.taps.empty();
    for (int64_t i = 0; has_outputs && i < std::ssize(phase.taps); ++i) {
      const Window& window = weights.windows[i];
      const TapRun& taps = phase.taps[i];
      Axis& axis = part.axes[first_spatial + i];
      const int64_t landing = taps.first * window.dilation - axis.before;
      axis.before = floor_div(landing, window.stride);
      axis.kernel = taps.count;
      axis.stride = 1;
      axis.dilation = -taps.step * window.dilation / window.stride;
      const int64_t first = landing - axis.before * window.stride;
      has_outputs = first < axis.output;
      if (!has_outputs) break;
      select_outputs(part, first_spatial + i, first, window.stride,
                     ceil_div(axis.output - first, window.stride));
    }
    if (has_outputs) FQ_TRY(add_steps(context, std::move(part), phase.filters, steps));
  }
  return {};
}

}  // namespace

Result<std::vector<LayerStep>> plan_layer(const LayerContext& context, const Layer& layer) {
  Steps steps;
  if (context.weights.form == WeightForm::transposed) {
    FQ_TRY(add_transposed(context, layer, steps));
  } else {
    FQ_TRY(add_steps(context, layer, context.weights.phases.front().filters, steps));
  }
  return steps;
}

}  // namespace fused_quant::convolution
