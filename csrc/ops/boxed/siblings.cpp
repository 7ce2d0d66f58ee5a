#include "ops/boxed/siblings.h"

#include <algorithm>
#include <array>

#include "fused_quant/arrange.h"
#include "fused_quant/elementwise.h"
#include "fused_quant/pooling.h"
#include "fused_quant/resize.h"

namespace fused_quant::boxed {
namespace {

PoolOptions read_window(ArgumentReader& args, int64_t spatial_axes) {
  return {.spatial_axes = spatial_axes,
          .kernel_size = args.next<Dims>("kernel_size"),
          .stride = args.next<Dims>("stride"),
          .padding = args.next<Dims>("padding")};
}

PoolOptions read_max_window(ArgumentReader& args, int64_t spatial_axes) {
  PoolOptions pool = read_window(args, spatial_axes);
  pool.dilation = args.next<Dims>("dilation");
  pool.ceil_mode = args.next<bool>("ceil_mode");
  return pool;
}

template <class T>
Result<std::vector<T>> share_of(std::string_view role, const std::vector<T>& values, size_t index,
                                size_t tensors) {
  if (values.size() <= 1) return values;
  FQ_REQUIRE(values.size() == tensors, role, " has ", values.size(), " elements, but there are ",
             tensors, " tensors");
  return std::vector{values[index]};
}

}  // namespace

Result<Plan> add(ArgumentReader& args) {
  const auto [inp, other] = args.operands("inp", "other");
  const Output out = args.output();
  const auto alpha = args.next<double>("alpha");
  return args.plan(plan_add, inp, other, alpha, out);
}

Result<Plan> lookup_table(ArgumentReader& args) {
  const auto [inp, table] = args.operands("inp", "table");
  const Output out = args.output();
  return args.plan(plan_lookup_table, inp, table, out);
}

Result<Plan> max_pool(ArgumentReader& args, int64_t spatial_axes) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  const PoolOptions pool = read_max_window(args, spatial_axes);
  return args.plan(plan_max_pool, inp, pool, out);
}

Result<Plan> max_pool2d_with_indices(ArgumentReader& args) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  const PoolOptions pool = read_max_window(args, 2);
  return args.plan(plan_max_pool_with_indices, inp, pool, out, args.out_strides(1));
}

Result<Plan> max_unpool2d(ArgumentReader& args) {
  auto values = args.next<Tensor>("inp");
  const auto indices = args.next<Tensor>("indices");
  const Operand inp = args.operand("inp", std::move(values));
  const Output out = args.output();
  const auto output_size = args.next<Dims>("output_size");
  return args.plan(plan_max_unpool, inp, indices, output_size, out);
}

Result<Plan> avg_pool(ArgumentReader& args, int64_t spatial_axes) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  PoolOptions pool = read_window(args, spatial_axes);
  pool.ceil_mode = args.next<bool>("ceil_mode");
  pool.count_include_pad = args.next<bool>("count_include_pad");
  pool.divisor_override = args.optional<int64_t>("divisor_override");
  return args.plan(plan_avg_pool, inp, pool, out);
}

Result<Plan> adaptive_avg_pool(ArgumentReader& args, int64_t spatial_axes) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  const auto output_size = args.next<Dims>("output_size");
  return args.plan(plan_adaptive_avg_pool, inp, spatial_axes, output_size, out);
}

Result<Plan> upsample_nearest(ArgumentReader& args, int64_t spatial_axes) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  const ResizeOptions resize{.spatial_axes = spatial_axes,
                             .output_size = args.optional<Dims>("output_size"),
                             .scale_factors = args.optional<std::vector<double>>("scale_factors")};
  return args.plan(plan_upsample_nearest, inp, resize, out);
}

Result<Plan> upsample_bilinear2d(ArgumentReader& args) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  ResizeOptions resize{.output_size = args.optional<Dims>("output_size")};
  resize.align_corners = args.next<bool>("align_corners");
  resize.scale_factors = args.optional<std::vector<double>>("scale_factors");
  return args.plan(plan_upsample_bilinear, inp, resize, out);
}

Result<Plan> cat(ArgumentReader& args) {
  const auto tensors = args.next<std::vector<Tensor>>("tensors");
  const QParams block = args.operand("inp", tensors.empty() ? Tensor{} : tensors[0]).qparams;
  const Output out = args.output();
  const auto dim = args.next<int64_t>("dim");
  FQ_TRY(args.finish());
  FQ_REQUIRE(!block.axis, "inp_axis must be None, since inp_scale runs along the list of tensors");
  std::vector<Operand> operands;
  for (size_t i = 0; i < tensors.size(); ++i) {
    QParams qparams{.quant_min = block.quant_min, .quant_max = block.quant_max};
    FQ_ASSIGN(qparams.scale, share_of("inp_scale", block.scale, i, tensors.size()));
    FQ_ASSIGN(qparams.zero_point, share_of("inp_zero_point", block.zero_point, i, tensors.size()));
    operands.push_back({tensors[i], std::move(qparams)});
  }
  return args.plan(plan_cat, operands, dim, out);
}

Result<Plan> pad(ArgumentReader& args) {
  static constexpr std::array<std::string_view, 4> kModes = {"constant", "reflect", "replicate",
                                                             "circular"};
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  PadOptions padding{.pad = args.next<Dims>("pad")};
  const auto mode = args.next<std::string>("mode");
  padding.value = args.next<double>("value");
  FQ_TRY(args.finish());
  const size_t index = std::ranges::find(kModes, mode) - kModes.begin();
  FQ_REQUIRE(index < kModes.size(), "mode must be constant, reflect, replicate or circular, got '",
             mode, "'");
  padding.mode = static_cast<PadMode>(index);
  return args.plan(plan_pad, inp, padding, out);
}

}  // namespace fused_quant::boxed
