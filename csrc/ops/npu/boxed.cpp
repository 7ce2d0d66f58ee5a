// One row per function of fused_quant.tosa and fused_quant.ascend, which lay out the arguments.
// Enumerations arrive as their positions.
#include <algorithm>
#include <array>

#include "fused_quant/ascend.h"
#include "fused_quant/tosa.h"
#include "ops/boxed/reader.h"
#include "ops/npu/checks.h"

namespace fused_quant::tosa {
namespace {

template <class Enum>
Enum next_enum(ArgumentReader& args, std::string_view role) {
  return static_cast<Enum>(std::min<uint64_t>(args.next<int64_t>(role), UINT8_MAX));
}

// A constant with one axis.
Result<Dims> values_of(std::string_view role, const Tensor& tensor) {
  using enum DType;
  FQ_TRY(check_input(role, tensor, {int8, uint8, int16, uint16, int32, uint32, int64}, 1));
  FQ_TRY(check_range(join("the length of ", role), tensor.numel(), {0, int64_t{1} << 28}));
  FQ_REQUIRE(tensor.data != nullptr || tensor.numel() == 0, role,
             " has elements, but its data is null");
  Dims values(tensor.numel());
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    values[i] = read_element<int64_t>(tensor.dtype, tensor.data, i * tensor.strides[0]);
  }
  return values;
}

Result<Rescale> read_rescale(ArgumentReader& args, const Tensor& multiplier) {
  const auto shift = args.next<Tensor>("shift");
  Rescale rescale{.input_zp = args.next<int64_t>("input_zp"),
                  .output_zp = args.next<int64_t>("output_zp"),
                  .output_dtype = args.next<DType>("output_dtype"),
                  .scale32 = args.next<bool>("scale32"),
                  .rounding_mode = next_enum<RoundingMode>(args, "rounding_mode"),
                  .per_channel = args.next<bool>("per_channel")};
  FQ_TRY(args.finish());
  FQ_ASSIGN(rescale.multiplier, values_of("multiplier", multiplier));
  FQ_ASSIGN(rescale.shift, values_of("shift", shift));
  return rescale;
}

Result<Plan> rescale(ArgumentReader& args) {
  const auto input = args.next<Tensor>("input");
  FQ_ASSIGN(const Rescale scaling, read_rescale(args, args.next<Tensor>("multiplier")));
  return args.plan(plan_rescale, input, scaling);
}

template <auto kPlanner>
Result<Plan> convolve(ArgumentReader& args) {
  const auto input = args.next<Tensor>("input");
  const auto weight = args.next<Tensor>("weight");
  const auto bias = args.next<Tensor>("bias");
  Convolution convolution{.input_zp = args.next<int64_t>("input_zp"),
                          .weight_zp = args.next<int64_t>("weight_zp"),
                          .pad = args.next<Dims>("pad"),
                          .stride = args.next<Dims>("stride"),
                          .dilation = args.next<Dims>("dilation"),
                          .weights = args.options().weights};
  if (const auto multiplier = args.optional<Tensor>("multiplier")) {
    FQ_ASSIGN(convolution.rescale, read_rescale(args, *multiplier));
  }
  FQ_TRY(args.finish());
  FQ_ASSIGN(convolution.bias, values_of("bias", bias));
  return args.plan(kPlanner, input, weight, convolution);
}

Result<Plan> matmul(ArgumentReader& args) {
  const auto a = args.next<Tensor>("a");
  const auto b = args.next<Tensor>("b");
  const auto a_zp = args.next<int64_t>("a_zp");
  return args.plan(plan_matmul, a, b, a_zp, args.next<int64_t>("b_zp"));
}

Pool read_pool(ArgumentReader& args) {
  return {args.next<Dims>("kernel"), args.next<Dims>("stride"), args.next<Dims>("pad")};
}

Result<Plan> avg_pool2d(ArgumentReader& args) {
  const auto input = args.next<Tensor>("input");
  const auto input_zp = args.next<int64_t>("input_zp");
  const auto output_zp = args.next<int64_t>("output_zp");
  return args.plan(plan_avg_pool2d, input, input_zp, output_zp, read_pool(args));
}

Result<Plan> max_pool2d(ArgumentReader& args) {
  const auto input = args.next<Tensor>("input");
  return args.plan(plan_max_pool2d, input, read_pool(args));
}

Result<Plan> resize(ArgumentReader& args) {
  const auto input = args.next<Tensor>("input");
  return args.plan(plan_resize, input,
                   Resize{args.next<Dims>("scale"), args.next<Dims>("offset"),
                          args.next<Dims>("border"), next_enum<ResizeMode>(args, "mode")});
}

Result<Plan> table(ArgumentReader& args) {
  const auto input1 = args.next<Tensor>("input1");
  FQ_ASSIGN(const Dims entries, values_of("table", args.next<Tensor>("table")));
  return args.plan(plan_table, input1, entries);
}

Result<Plan> clamp(ArgumentReader& args) {
  const auto input = args.next<Tensor>("input");
  const auto min_val = args.next<int64_t>("min_val");
  return args.plan(plan_clamp, input, min_val, args.next<int64_t>("max_val"));
}

Result<Plan> negate(ArgumentReader& args) {
  const auto input1 = args.next<Tensor>("input1");
  const auto input1_zp = args.next<int64_t>("input1_zp");
  return args.plan(plan_negate, input1, input1_zp, args.next<int64_t>("output_zp"));
}

Result<Plan> pad(ArgumentReader& args) {
  const auto input1 = args.next<Tensor>("input1");
  const auto padding = args.next<Dims>("padding");
  return args.plan(plan_pad, input1, padding, args.next<int64_t>("pad_const"));
}

Result<Plan> mul(ArgumentReader& args) {
  const auto input1 = args.next<Tensor>("input1");
  const auto input2 = args.next<Tensor>("input2");
  return args.plan(plan_mul, input1, input2, args.next<int64_t>("shift"));
}

Result<Plan> arithmetic_right_shift(ArgumentReader& args) {
  const auto input1 = args.next<Tensor>("input1");
  const auto input2 = args.next<Tensor>("input2");
  return args.plan(plan_arithmetic_right_shift, input1, input2, args.next<bool>("round"));
}

Result<Plan> ascend_quantize(ArgumentReader& args) {
  const auto x = args.next<Tensor>("x");
  const auto scale = args.next<Tensor>("scale");
  const auto offset = args.next<Tensor>("offset");
  return args.plan(ascend::plan_quantize, x, scale, offset,
                   ascend::Quantize{next_enum<ascend::RoundMode>(args, "round_mode"),
                                    args.next<DType>("precision"), args.next<int64_t>("group_size"),
                                    args.next<int64_t>("axis")});
}

// The prefix keeps their plans apart from those of kernels.yaml in a cache.
constexpr auto kOperators = std::to_array<Operator>({
    {"tosa.conv2d", 1, convolve<plan_conv2d>, true},
    {"tosa.conv3d", 1, convolve<plan_conv3d>, true},
    {"tosa.depthwise_conv2d", 1, convolve<plan_depthwise_conv2d>, true},
    {"tosa.transpose_conv2d", 1, convolve<plan_transpose_conv2d>, true},
    {"tosa.matmul", 2, matmul},
    {"tosa.rescale", 1, rescale},
    {"tosa.avg_pool2d", 1, avg_pool2d},
    {"tosa.max_pool2d", 1, max_pool2d},
    {"tosa.resize", 1, resize},
    {"tosa.table", 1, table},
    {"tosa.clamp", 1, clamp},
    {"tosa.negate", 1, negate},
    {"tosa.pad", 1, pad},
    {"tosa.mul", 2, mul},
    {"tosa.arithmetic_right_shift", 2, arithmetic_right_shift},
    {"ascend.quantize", 3, ascend_quantize},
});

}  // namespace

Result<const Operator*> find_operator(std::string_view name) {
  const auto* found = std::ranges::find(kOperators, name, &Operator::name);
  FQ_REQUIRE_AS(unsupported, found != kOperators.end(), "there is no operator '", name, "'");
  return found;
}

}  // namespace fused_quant::tosa
