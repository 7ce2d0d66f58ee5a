// One row per operator of kernels.yaml: its arguments, in order, into a typed plan_* call.
#include <array>

#include "fused_quant/boxed.h"
#include "fused_quant/convolution.h"
#include "fused_quant/elementwise.h"
#include "ops/boxed/reader.h"
#include "ops/boxed/siblings.h"

namespace fused_quant {
namespace {

template <WeightForm kForm>
Result<Plan> convolution(ArgumentReader& args) {
  auto inp_tensor = args.next<Tensor>("inp");
  auto weight_tensor = args.next<Tensor>("weight");
  const auto bias_tensor = args.optional<Tensor>("bias");
  const Operand inp = args.operand("inp", std::move(inp_tensor));
  const Operand weight = args.operand("weight", std::move(weight_tensor));
  std::optional<Operand> bias = args.operand("bias", bias_tensor.value_or(Tensor{}));
  if (!bias_tensor) bias.reset();
  const Output out = args.output();
  ConvolutionOptions geometry{.form = kForm};
  if (kForm != WeightForm::linear) {
    geometry.stride = args.next<Dims>("stride");
    geometry.padding = args.next<Dims>("padding");
    if (kForm == WeightForm::transposed)
      geometry.output_padding = args.next<Dims>("output_padding");
    geometry.dilation = args.next<Dims>("dilation");
    geometry.groups = args.next<int64_t>("groups");
  }
  FQ_TRY(args.finish());
  WeightStore* store = args.options().weights;
  FQ_ASSIGN(const Weights weights,
            store != nullptr ? store->get(weight, geometry) : Weights::prepare(weight, geometry));
  return args.plan(plan_convolution, inp, weights, bias, out);
}

template <auto kPlanner>
Result<Plan> binary(ArgumentReader& args) {
  const auto [inp, other] = args.operands("inp", "other");
  const Output out = args.output();
  return args.plan(kPlanner, inp, other, out);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"convolution", 1, convolution<WeightForm::convolution>, true},
    {"convolution_channels_last", 1, convolution<WeightForm::channels_last>, true},
    {"convolution_transposed", 1, convolution<WeightForm::transposed>, true},
    {"linear", 1, convolution<WeightForm::linear>, true},
    {"bmm", 2, binary<plan_bmm>},
    {"add", 2, boxed::add},
    {"mul", 2, binary<plan_mul>},
    {"relu", 1, boxed::unary<plan_relu>},
    {"hardswish", 1, boxed::unary<plan_hardswish>},
    {"lookup_table", 1, boxed::lookup_table},
    {"quantize", 1, boxed::unary<plan_convert>},
    {"dequantize", 1, boxed::unary<plan_convert>},
    {"requantize", 1, boxed::unary<plan_convert>},
    {"max_pool2d", 1, boxed::spatial<boxed::max_pool, 2>},
    {"max_pool3d", 1, boxed::spatial<boxed::max_pool, 3>},
    {"avg_pool2d", 1, boxed::spatial<boxed::avg_pool, 2>},
    {"avg_pool3d", 1, boxed::spatial<boxed::avg_pool, 3>},
    {"adaptive_avg_pool2d", 1, boxed::spatial<boxed::adaptive_avg_pool, 2>},
    {"adaptive_avg_pool3d", 1, boxed::spatial<boxed::adaptive_avg_pool, 3>},
    {"upsample_nearest2d", 1, boxed::spatial<boxed::upsample_nearest, 2>},
    {"upsample_nearest3d", 1, boxed::spatial<boxed::upsample_nearest, 3>},
    {"max_pool2d_with_indices", 1, boxed::max_pool2d_with_indices},
    {"max_unpool2d", 2, boxed::max_unpool2d},
    {"upsample_bilinear2d", 1, boxed::upsample_bilinear2d},
    {"cat", 1, boxed::cat},
    {"pad", 1, boxed::pad},
});

}  // namespace

std::span<const Operator> operators() { return kOperators; }

}  // namespace fused_quant
