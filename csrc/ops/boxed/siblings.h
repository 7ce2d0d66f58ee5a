// The planners of the operators that have no weights: their arguments, in schema order, into a
// typed plan_* call.
#pragma once

#include <cstdint>

#include "ops/boxed/reader.h"

namespace fused_quant::boxed {

template <auto kPlanner>
Result<Plan> unary(ArgumentReader& args) {
  const auto [inp] = args.operands("inp");
  const Output out = args.output();
  return args.plan(kPlanner, inp, out);
}

Result<Plan> add(ArgumentReader& args);
Result<Plan> lookup_table(ArgumentReader& args);
Result<Plan> max_pool2d_with_indices(ArgumentReader& args);
Result<Plan> max_unpool2d(ArgumentReader& args);
Result<Plan> upsample_bilinear2d(ArgumentReader& args);
Result<Plan> cat(ArgumentReader& args);
Result<Plan> pad(ArgumentReader& args);

Result<Plan> max_pool(ArgumentReader& args, int64_t spatial_axes);
Result<Plan> avg_pool(ArgumentReader& args, int64_t spatial_axes);
Result<Plan> adaptive_avg_pool(ArgumentReader& args, int64_t spatial_axes);
Result<Plan> upsample_nearest(ArgumentReader& args, int64_t spatial_axes);

template <auto kPlanner, int64_t kSpatialAxes>
Result<Plan> spatial(ArgumentReader& args) {
  return kPlanner(args, kSpatialAxes);
}

}  // namespace fused_quant::boxed
