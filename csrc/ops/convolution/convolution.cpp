// From the caller's tensors to a Layer: shapes, the bias, and the choice of integers or floats.
#include "fused_quant/convolution.h"

#include "base/elements.h"
#include "base/layout.h"
#include "ops/convolution/edges.h"
#include "ops/convolution/layer.h"

namespace fused_quant {
namespace {

using namespace convolution;

// Which of the input's axes is which. The output's are the same.
struct Roles {
  int64_t batch_axes;  // The first ones.
  int64_t channel;

  int64_t tensor_axis(int64_t pixel_axis) const {
    return pixel_axis + (pixel_axis >= channel ? 1 : 0);
  }
  int64_t layer_axis(int64_t axis) const {
    return axis == channel ? kChannelAxis : axis - (axis > channel ? 1 : 0);
  }
};

Result<Roles> check_roles(const Tensor& inp, const PreparedWeights& weights) {
  const int64_t batch_axes = inp.rank() - 1 - std::ssize(weights.windows);
  const bool linear = weights.form == WeightForm::linear;
  FQ_REQUIRE(batch_axes >= 0 && (linear || batch_axes <= 1), "inp has sizes ", inp.sizes,
             ", which is the wrong number of axes for weight, with sizes ", weights.original.sizes);
  const bool last = linear || weights.form == WeightForm::channels_last;
  const Roles roles{batch_axes, last ? inp.rank() - 1 : batch_axes};
  FQ_REQUIRE(inp.sizes[roles.channel] == weights.channels.inputs(), "inp has ",
             inp.sizes[roles.channel], " channels, but weight, with sizes ", weights.original.sizes,
             " and groups ", weights.channels.groups, ", takes ", weights.channels.inputs());
  return roles;
}

Result<Dims> output_sizes(const Tensor& inp, const PreparedWeights& weights, const Roles& roles) {
  Dims sizes = inp.sizes;
  sizes[roles.channel] = weights.channels.outputs();
  for (int64_t i = 0; i < std::ssize(weights.windows); ++i) {
    const Window& window = weights.windows[i];
    int64_t& size = sizes[roles.tensor_axis(roles.batch_axes + i)];
    const int64_t span = (window.kernel - 1) * window.dilation + 1;
    const int64_t padding = window.before + window.after;
    if (weights.form == WeightForm::transposed) {
      FQ_REQUIRE(size > 0, "inp has an empty spatial axis: its sizes are ", inp.sizes);
      const int64_t start = saturating_mul(size - 1, window.stride);
      FQ_REQUIRE(start <= kMaxBytes, "out is too large: inp has sizes ", inp.sizes,
                 " and the stride is ", window.stride);
      size = start + span + window.output_padding - padding;
      FQ_REQUIRE(size > 0, "padding of ", padding, " in all leaves no output on spatial axis ", i);
    } else {
      FQ_REQUIRE(size + padding >= span, "the kernel of weight spans ", span, " on spatial axis ",
                 i, ", but inp has only ", size + padding, " there with its padding");
      size = (size + padding - span) / window.stride + 1;
    }
  }
  return sizes;
}

Result<Buffer<double>> real_bias(const std::optional<Operand>& bias, int64_t channels) {
  FQ_ASSIGN(auto values, Buffer<double>::allocate(channels));
  if (!bias) return values;
  FQ_ASSIGN(const CheckedOperand checked, check_constant("bias", *bias));
  const Tensor& tensor = checked.tensor;
  FQ_REQUIRE(tensor.sizes == Dims{channels}, "bias has sizes ", tensor.sizes, ", but there are ",
             channels, " output channels");
  for (int64_t c = 0; c < channels; ++c) {
    const auto stored = read_element<double>(tensor.dtype, tensor.data, c * tensor.strides[0]);
    values[c] = (stored - checked.quantization.zero_point(c)) * checked.quantization.scale(c);
  }
  return values;
}

Status convert_edges(const PreparedWeights& weights, const Roles& roles, Edges& edges) {
  const CheckedOperand inp = edges.input();
  const CheckedOperand out = edges.output();
  const bool integer = inp.quantization.quantized && element_size(inp.tensor.dtype) <= 2 &&
                       inp.quantization.axis < roles.batch_axes &&
                       weights.phases[0].filters.exact();
  const auto packed = [&](DType dtype, const Tensor& tensor) {
    return dense_with_innermost(dtype, tensor.sizes, roles.channel);
  };
  // The phases of a transposed convolution would each transpose every plane, with a stride.
  // Leading axes that do not merge into kAxes would take a step for each of their indices.
  const auto slow = [&](const Tensor& tensor) {
    if (roles.batch_axes > kAxes) return tensor.strides != contiguous_strides(tensor.sizes);
    return weights.phases.size() > 2 && tensor.sizes[roles.channel] > 1 &&
           tensor.strides[roles.channel] != 1;
  };
  if (!integer && inp.tensor.dtype != DType::float32) {
    FQ_TRY(edges.replace_input(0, {packed(DType::float32, inp.tensor), {}}));
  } else if (slow(inp.tensor)) {
    FQ_TRY(edges.replace_input(0, {packed(inp.tensor.dtype, inp.tensor), inp.quantization}));
  }
  if (!slow(out.tensor)) return {};
  return edges.replace_output({packed(out.tensor.dtype, out.tensor), out.quantization});
}

Layer describe(const CheckedOperand& inp, const CheckedOperand& out, const PreparedWeights& weights,
               const Roles& roles) {
  const auto stride = [](const Tensor& tensor, int64_t axis) {
    return tensor.strides[axis] * element_size(tensor.dtype);
  };
  Layer layer{.input = {inp.tensor.dtype, stride(inp.tensor, roles.channel)},
              .output = {out.tensor.dtype, stride(out.tensor, roles.channel)},
              .inp_qparams = inp.quantization,
              .out_qparams = out.quantization};
  layer.inp_qparams.axis = roles.layer_axis(inp.quantization.axis);
  layer.out_qparams.axis = roles.layer_axis(out.quantization.axis);
  for (int64_t i = 0; i < inp.tensor.rank() - 1; ++i) {
    const int64_t axis = roles.tensor_axis(i);
    const Window window =
        i < roles.batch_axes ? Window{1, 1, 1} : weights.windows[i - roles.batch_axes];
    layer.axes.push_back({inp.tensor.sizes[axis], out.tensor.sizes[axis], window.kernel,
                          window.stride, window.dilation, window.before, stride(inp.tensor, axis),
                          stride(out.tensor, axis)});
  }
  return layer;
}

}  // namespace

Result<Plan> plan_convolution(const Operand& inp, const Weights& weights,
                              const std::optional<Operand>& bias, const Output& out,
                              const PlanOptions& options) {
  const PreparedWeights& prepared = weights.prepared();
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(CheckedOperand input, check_operand("inp", inp));
  FQ_ASSIGN(const Roles roles, check_roles(inp.tensor, prepared));
  FQ_ASSIGN(const Dims sizes, output_sizes(inp.tensor, prepared, roles));
  const bool channels_last = roles.channel == 1 && is_channels_last(inp.tensor);
  FQ_ASSIGN(CheckedOperand output, check_output(out, sizes, channels_last));
  FQ_ASSIGN(const Buffer<double> biases, real_bias(bias, prepared.channels.outputs()));

  Edges edges({std::move(input)}, std::move(output), isa, options.threads);
  if (edges.output().tensor.numel() == 0) return edges.plan({});
  FQ_TRY(convert_edges(prepared, roles, edges));
  const LayerContext context{prepared, biases, edges.input().tensor, edges.output().tensor,
                             isa,      options};
  FQ_ASSIGN(const auto steps,
            plan_layer(context, describe(edges.input(), edges.output(), prepared, roles)));
  return edges.plan(steps);
}

Result<Plan> convolution::plan_integer_convolution(const CheckedOperand& inp,
                                                   const Weights& weights,
                                                   const Buffer<double>& bias, const Dims& before,
                                                   const IntegerOutput& output,
                                                   const PlanOptions& options) {
  const PreparedWeights& prepared = weights.prepared();
  FQ_ASSIGN(const Isa isa, check_options(options));
  const Roles roles{1, inp.tensor.rank() - 1};
  Edges edges({inp}, output.out, isa, options.threads);
  if (edges.output().tensor.numel() == 0) return edges.plan({});
  FQ_TRY(convert_edges(prepared, roles, edges));
  Layer layer = describe(edges.input(), edges.output(), prepared, roles);
  for (size_t i = 0; i < before.size(); ++i) layer.axes[1 + i].before = before[i];
  FQ_ASSIGN(const auto steps, plan_layer({prepared, bias, edges.input().tensor,
                                          edges.output().tensor, isa, options, output.result},
                                         layer));
  return edges.plan(steps);
}

}  // namespace fused_quant
