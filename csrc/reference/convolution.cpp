#include "reference/convolution.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/elements.h"

namespace fused_quant::reference {
namespace {

struct Axes {
  int64_t spatial;
  int64_t batch;    // How many of the input's first axes.
  int64_t channel;  // Of the input and the output, as is first_spatial.
  int64_t first_spatial;
  int64_t weight_output;
  int64_t weight_input;
  int64_t weight_first_spatial;
};

Axes axes_of(const Convolution& convolution) {
  const int64_t spatial = convolution.weight.tensor.rank() - 2;
  const int64_t batch = convolution.inp.tensor.rank() - 1 - spatial;
  switch (convolution.options.form) {
    case WeightForm::convolution:
      return {spatial, batch, batch, batch + 1, 0, 1, 2};
    case WeightForm::transposed:
      return {spatial, batch, batch, batch + 1, 1, 0, 2};
    default:
      return {spatial, batch, batch + spatial, batch, 0, spatial + 1, 1};
  }
}

// The axis along which an operand's qparams really differ, or -1.
int64_t varying_axis(const Operand& operand) {
  const auto varies = [](const auto& values) {
    return std::ranges::adjacent_find(values, std::not_equal_to{}) != values.end();
  };
  const QParams& qparams = operand.qparams;
  if (!qparams.quantized() || (!varies(qparams.scale) && !varies(qparams.zero_point))) return -1;
  return (qparams.axis.value_or(0) + operand.tensor.rank()) % operand.tensor.rank();
}

struct Affine {
  double scale = 1;
  double zero_point = 0;
};

Affine affine_at(const Operand& operand, const Dims& index) {
  const QParams& qparams = operand.qparams;
  if (!qparams.quantized()) return {};
  const auto pick = [&](const auto& values) {
    if (values.size() < 2) return values.empty() ? 0 : static_cast<double>(values[0]);
    const int64_t rank = operand.tensor.rank();
    return static_cast<double>(values[index[(qparams.axis.value_or(0) + rank) % rank]]);
  };
  return {pick(qparams.scale), pick(qparams.zero_point)};
}

struct Sum {
  int64_t integer = 0;
  double unit = 0;  // The real value of 1 in `integer`.
  double real = 0;
  double magnitude = 0;
};

// The input that a tap of an output reads along one axis, or -1.
int64_t source_of(const ConvolutionOptions& options, const Axes& axes, int64_t axis, int64_t output,
                  int64_t tap) {
  const auto of = [&](const Dims& values) { return values[values.size() == 1 ? 0 : axis]; };
  const bool paired = std::ssize(options.padding) == 2 * axes.spatial;
  const int64_t shift =
      tap * of(options.dilation) - (paired ? options.padding[2 * axis] : of(options.padding));
  const int64_t stride = of(options.stride);
  if (options.form != WeightForm::transposed) return output * stride + shift;
  return (output - shift) % stride == 0 ? (output - shift) / stride : -1;
}

Sum sum_at(const Convolution& convolution, const Axes& axes, const Dims& output, bool exact) {
  const auto& [inp, weight, bias, options, out] = convolution;
  const bool transposed = options.form == WeightForm::transposed;
  const int64_t groups = options.form == WeightForm::linear ? 1 : options.groups;
  const int64_t group_inputs = inp.tensor.sizes[axes.channel] / groups;
  const int64_t group_outputs = out.tensor.sizes[axes.channel] / groups;
  const int64_t channel = output[axes.channel];
  const int64_t first_input = channel / group_outputs * group_inputs;
  Dims filter = weight.tensor.sizes;
  filter[axes.weight_output] = 1;
  filter[axes.weight_input] = group_inputs;

  Dims from = output;
  Dims at(filter.size());
  const auto locate = [&](const Dims& term) {
    at = term;
    at[axes.weight_output] = transposed ? channel % group_outputs : channel;
    at[axes.weight_input] += transposed ? first_input : 0;
    from[axes.channel] = first_input + term[axes.weight_input];
  };
  Sum sum;
  for_each_element(filter, [&](const Dims& term) {
    locate(term);
    const Affine w = affine_at(weight, at);
    if (exact) sum.unit = affine_at(inp, from).scale * w.scale;
    for (int64_t i = 0; i < axes.spatial; ++i) {
      const int64_t axis = axes.first_spatial + i;
      const int64_t source =
          source_of(options, axes, i, output[axis], term[axes.weight_first_spatial + i]);
      if (source < 0 || source >= inp.tensor.sizes[axis]) return;
      from[axis] = source;
    }
    const Affine x = affine_at(inp, from);
    // As in PyTorch's dequantize, an int32 input and its zero point become float32 first.
    const double input = double{static_cast<float>(stored_value(inp.tensor, from))} -
                         static_cast<float>(x.zero_point);
    const double product = input * (stored_value(weight.tensor, at) - w.zero_point);
    if (exact) sum.integer += static_cast<int64_t>(product);
    sum.real += product * x.scale * w.scale;
    sum.magnitude += std::abs(product * x.scale * w.scale);
  });
  return sum;
}

float to_finite(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

// The formula of docs/numbers.md, up to the rounding to an integer.
float exact_steps(const Convolution& convolution, const Axes& axes, const Sum& sum, double bias,
                  double out_scale) {
  const Tensor& weight = convolution.weight.tensor;
  const int64_t filter_size = weight.numel() / convolution.out.tensor.sizes[axes.channel];
  const double limit =
      std::ldexp(static_cast<double>(filter_size),
                 8 * static_cast<int>(element_size(convolution.inp.tensor.dtype)) + 9);
  const double whole = std::abs(bias / sum.unit) <= limit ? std::nearbyint(bias / sum.unit) : 0;
  const double rest = (bias - whole * sum.unit) / out_scale;
  return std::fma(static_cast<float>(sum.integer + static_cast<int64_t>(whole)),
                  to_finite(sum.unit / out_scale),
                  convolution.out.qparams.quantized() ? to_finite(rest) : static_cast<float>(rest));
}

}  // namespace

double stored_value(const Tensor& tensor, const Dims& index) {
  const int64_t offset =
      std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
  return read_element<double>(tensor.dtype, tensor.data, offset);
}

bool is_exact(const Convolution& convolution) {
  const auto& [inp, weight, bias, options, out] = convolution;
  const Axes axes = axes_of(convolution);
  const int64_t groups = options.form == WeightForm::linear ? 1 : options.groups;
  const int64_t weight_axis = varying_axis(weight);
  const bool one_input = inp.tensor.sizes[axes.channel] == groups;
  return inp.qparams.quantized() && element_size(inp.tensor.dtype) <= 2 &&
         varying_axis(inp) < axes.batch && element_size(weight.tensor.dtype) == 1 &&
         (weight_axis < 0 || weight_axis == axes.weight_output ||
          (one_input && weight_axis == axes.weight_input));
}

std::vector<Value> evaluate(const Convolution& convolution) {
  const Axes axes = axes_of(convolution);
  const bool exact = is_exact(convolution);
  const Operand& out = convolution.out;
  std::vector<Value> values;
  for_each_element(out.tensor.sizes, [&](const Dims& index) {
    const Sum sum = sum_at(convolution, axes, index, exact);
    double bias = 0;
    if (convolution.bias) {
      const Dims channel = {index[axes.channel]};
      const Affine affine = affine_at(*convolution.bias, channel);
      bias = (stored_value(convolution.bias->tensor, channel) - affine.zero_point) * affine.scale;
    }
    const Affine affine = affine_at(out, index);
    double stored = exact ? exact_steps(convolution, axes, sum, bias, affine.scale)
                          : (sum.real + bias) / affine.scale;
    if (out.qparams.quantized()) {
      const IntegerRange range = range_of(out.tensor.dtype);
      const auto low = static_cast<double>(out.qparams.quant_min.value_or(range.min));
      const auto high = static_cast<double>(out.qparams.quant_max.value_or(range.max));
      stored = std::isnan(stored)
                   ? low
                   : std::clamp(std::nearbyint(stored) + affine.zero_point, low, high);
    }
    values.push_back({stored, sum.real + bias, sum.magnitude + std::abs(bias)});
  });
  return values;
}

}  // namespace fused_quant::reference
