// TOSA's convolutions and matrix product, as views of their operands for the core's own.
#include <algorithm>
#include <bit>

#include "base/layout.h"
#include "ops/convolution/weights.h"
#include "ops/copy.h"
#include "ops/npu/checks.h"
#include "ops/npu/map.h"
#include "ops/npu/rescaling.h"
#include "ops/sequence.h"

namespace fused_quant::tosa {
namespace {

using enum DType;

// Weights in one of the core's forms.
struct WeightView {
  Tensor tensor;
  WeightForm form = WeightForm::channels_last;
  int64_t groups = 1;
};

Status check_operands(const Tensor& input, const Tensor& weight, const Convolution& convolution,
                      int64_t rank, int64_t channel_axis) {
  FQ_TRY(check_input("input", input, {int8, int16}, rank));
  FQ_TRY(check_input("weight", weight, {int8}, rank));
  FQ_REQUIRE(weight.data != nullptr || weight.numel() == 0,
             "weight has elements, but its data is null");
  FQ_REQUIRE(input.sizes.back() == weight.sizes[channel_axis], "input has ", input.sizes.back(),
             " channels, but weight, with sizes ", weight.sizes, ", takes ",
             weight.sizes[channel_axis]);
  FQ_TRY(check_zero_point("input_zp", convolution.input_zp, input.dtype));
  return check_zero_point("weight_zp", convolution.weight_zp, weight.dtype);
}

Result<Buffer<double>> check_bias(const Dims& bias, int64_t channels, DType input) {
  FQ_REQUIRE(bias.size() == 1 || std::ssize(bias) == channels, "bias has ", bias.size(),
             " values, but there are ", channels, " output channels");
  FQ_TRY(check_range("bias", bias, sum_range(input)));
  FQ_ASSIGN(auto values, Buffer<double>::allocate(channels));
  for (int64_t c = 0; c < channels; ++c)
    values[c] = static_cast<double>(bias[bias.size() == 1 ? 0 : c]);
  return values;
}

Result<int64_t> count_transposed(int64_t size, const convolution::Window& window, int64_t before,
                                 int64_t after) {
  FQ_REQUIRE(std::min(before, after) > -window.kernel, "out_pad must be above ", -window.kernel,
             " where the kernel has size ", window.kernel, ", got ", std::min(before, after));
  FQ_REQUIRE(window.dilation == 1, "dilation must be 1 for transpose_conv2d, got ",
             window.dilation);
  FQ_REQUIRE(size > 0 && size <= kMaxGeometry, "input has size ", size, " on a spatial axis");
  const int64_t outputs = (size - 1) * window.stride + window.kernel + before + after;
  FQ_REQUIRE(outputs > 0, "out_pad of ", before, " and ", after, " leaves no output");
  return outputs;
}

Result<Plan> plan_view(const Tensor& input, const WeightView& view, const Convolution& convolution,
                       const PlanOptions& options) {
  const bool transposed = view.form == WeightForm::transposed;
  const int64_t axes = input.rank() - 2;
  FQ_REQUIRE(convolution.pad.size() == 1 || std::ssize(convolution.pad) == 2 * axes,
             transposed ? "out_pad" : "pad", " must have ", 2 * axes, " values, got ",
             convolution.pad);
  FQ_ASSIGN(const Dims pad, check_per_axis(transposed ? "out_pad" : "pad", convolution.pad,
                                           2 * axes, transposed ? -kMaxGeometry : 0));
  const Operand weight{view.tensor, {.scale = {1}, .zero_point = {convolution.weight_zp}}};
  const ConvolutionOptions geometry{.form = view.form,
                                    .stride = convolution.stride,
                                    .dilation = convolution.dilation,
                                    .groups = view.groups};
  FQ_ASSIGN(const Weights weights, convolution.weights != nullptr
                                       ? convolution.weights->get(weight, geometry)
                                       : Weights::prepare(weight, geometry, Ownership::borrow));

  Dims sizes = input.sizes;
  sizes.back() = weights.prepared().channels.outputs();
  Dims before;
  for (int64_t i = 0; i < axes; ++i) {
    const convolution::Window& window = weights.prepared().windows[i];
    int64_t& size = sizes[1 + i];
    FQ_ASSIGN(size, transposed ? count_transposed(size, window, pad[2 * i], pad[2 * i + 1])
                               : count_windows(size + pad[2 * i] + pad[2 * i + 1],
                                               (window.kernel - 1) * window.dilation + 1,
                                               window.stride, 1 + i));
    // The core's transposed padding crops, where TOSA's adds.
    before.push_back(transposed ? -pad[2 * i] : pad[2 * i]);
  }
  FQ_ASSIGN(const auto bias, check_bias(convolution.bias, sizes.back(), input.dtype));
  FQ_ASSIGN(const auto output, make_output(input.dtype, sizes, convolution.rescale, options));
  return plan_integer_convolution(unscaled(input, convolution.input_zp), weights, bias, before,
                                  output, options);
}

// Two products of words can pass int32 in one instruction, so b is split into a signed high byte
// and an unsigned low one.
Result<Plan> plan_word_matmul(const Tensor& a, const Tensor& b,
                              const convolution::IntegerOutput& output,
                              const PlanOptions& options) {
  static_assert(std::endian::native == std::endian::little);
  const Tensor& sums = output.out.tensor;
  auto sequence = std::make_shared<Sequence>();
  sequence->inputs = {a, b};
  sequence->outputs = {sums};
  std::vector<Place> parts;
  for (const int64_t byte : {1, 0}) {
    Tensor bytes{byte == 1 ? int8 : uint8, b.sizes, b.strides};
    for (int64_t& stride : bytes.strides) stride *= 2;
    FQ_ASSIGN(const Plan part, plan_integer_bmm(unscaled(a), unscaled(bytes), output, options));
    parts.push_back(sequence->add_temporary(sums));
    sequence->add_step(part.operation(), {Place::input(0), Place::input(1) + byte}, {parts.back()});
    sequence->kernel = part.kernel();
  }
  FQ_ASSIGN(
      const Plan total,
      plan_map({"join_bytes", &kernels::NpuKernels::join_bytes, {}, {sums, sums}, sums}, options));
  sequence->add_step(total.operation(), parts, {Place::output()});
  return make_plan(std::move(sequence));
}

}  // namespace

Result<Plan> plan_conv2d(const Tensor& input, const Tensor& weight, const Convolution& convolution,
                         const PlanOptions& options) {
  FQ_TRY(check_operands(input, weight, convolution, 4, 3));
  return plan_view(input, {weight}, convolution, options);
}

Result<Plan> plan_conv3d(const Tensor& input, const Tensor& weight, const Convolution& convolution,
                         const PlanOptions& options) {
  FQ_TRY(check_operands(input, weight, convolution, 5, 4));
  return plan_view(input, {weight}, convolution, options);
}

Result<Plan> plan_transpose_conv2d(const Tensor& input, const Tensor& weight,
                                   const Convolution& convolution, const PlanOptions& options) {
  FQ_TRY(check_operands(input, weight, convolution, 4, 3));
  return plan_view(input, {permuted(weight, {3, 0, 1, 2}), WeightForm::transposed}, convolution,
                   options);
}

Result<Plan> plan_depthwise_conv2d(const Tensor& input, const Tensor& weight,
                                   const Convolution& convolution, const PlanOptions& options) {
  FQ_TRY(check_operands(input, weight, convolution, 4, 2));
  const Dims& sizes = weight.sizes;
  FQ_REQUIRE(weight.numel() > 0, "weight is empty: its sizes are ", sizes);
  // The core takes C and M as one axis, so weights whose strides do not allow that are copied.
  Tensor source = weight;
  Buffer<std::byte> copy;
  if (sizes[2] > 1 && sizes[3] > 1 && weight.strides[2] != sizes[3] * weight.strides[3]) {
    FQ_REQUIRE_AS(unsupported, convolution.weights == nullptr, "weight has strides ",
                  weight.strides,
                  ", but a WeightStore needs its last two axes to be evenly spaced");
    FQ_ASSIGN(const Isa isa, check_options(options));
    FQ_ASSIGN(copy, Buffer<std::byte>::allocate(weight.numel()));
    source = contiguous(int8, sizes, copy.data());
    CopyBox box;
    for (size_t i = 0; i < sizes.size(); ++i)
      box[i] = {sizes[i], weight.strides[i], source.strides[i]};
    copy_box(isa, box, 1, static_cast<const std::byte*>(weight.data), copy.data());
  }
  const Dims& strides = source.strides;
  const Tensor filters{int8,
                       {sizes[2] * sizes[3], sizes[0], sizes[1], 1},
                       {strides[sizes[3] > 1 ? 3 : 2], strides[0], strides[1], 1},
                       source.data};
  return plan_view(input, {filters, WeightForm::channels_last, sizes[2]}, convolution, options);
}

Result<Plan> plan_matmul(const Tensor& a, const Tensor& b, int64_t a_zp, int64_t b_zp,
                         const PlanOptions& options) {
  FQ_TRY(check_input("a", a, {int8, int16}, 3));
  FQ_TRY(check_input("b", b, {a.dtype}, 3));
  FQ_REQUIRE(a.sizes[0] == b.sizes[0] && a.sizes[2] == b.sizes[1],
             "a and b must have sizes [N, H, C] and [N, C, W], got ", a.sizes, " and ", b.sizes);
  // Below this, neither byte of b can take a sum past int48.
  FQ_TRY(check_range("the last size of a", a.sizes[2], {1, int64_t{1} << 24}));
  FQ_TRY(check_zero_point("a_zp", a_zp, a.dtype));
  FQ_TRY(check_zero_point("b_zp", b_zp, b.dtype));
  FQ_ASSIGN(const auto output,
            make_output(a.dtype, {a.sizes[0], a.sizes[1], b.sizes[2]}, {}, options));
  if (a.dtype == int16) return plan_word_matmul(a, b, output, options);
  return plan_integer_bmm(unscaled(a, a_zp), unscaled(b, b_zp), output, options);
}

}  // namespace fused_quant::tosa
