#include "fused_quant/ascend.h"

#include <algorithm>

#include "ops/elementwise/tiling.h"
#include "ops/npu/checks.h"
#include "ops/npu/map.h"
#include "ops/sequence.h"

namespace fused_quant::ascend {
namespace {

using enum DType;
using kernels::NpuKernels;

Status check_broadcast(std::string_view role, const Tensor& tensor, const Dims& sizes) {
  FQ_TRY(tosa::check_input(role, tensor, {float32, float16, bfloat16}));
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  FQ_REQUIRE(tensor.sizes.size() <= sizes.size() &&
                 std::equal(tensor.sizes.rbegin(), tensor.sizes.rend(), sizes.rbegin(), fits),
             role, " has sizes ", tensor.sizes, ", which do not broadcast to ", sizes);
  return {};
}

Result<Plan> plan_scaling(std::vector<Tensor> inputs, const Tensor& output,
                          const Quantize& quantize, const PlanOptions& options) {
  const bool uniform = inputs[1].numel() == 1 && inputs[2].numel() == 1;
  return plan_map({"ascend_quantize",
                   uniform ? &NpuKernels::scale_to_bytes_uniformly : &NpuKernels::scale_to_bytes,
                   {.round_mode = quantize.round_mode, .precision = quantize.precision},
                   std::move(inputs),
                   output},
                  options);
}

// `count` groups of `length` elements each, from group `first` on.
struct Groups {
  int64_t axis;
  int64_t first;
  int64_t count;
  int64_t length;

  // Makes `axis` count groups, and a new last axis the elements within one. `spacing` is the
  // number of the tensor's indices per group.
  Tensor split(Tensor tensor, int64_t spacing, bool shared, Place& place) const {
    tensor.sizes[axis] = count;
    tensor.sizes.push_back(length);
    tensor.strides.push_back(shared ? 0 : tensor.strides[axis]);
    tensor.strides[axis] *= spacing;
    place = place + first * tensor.strides[axis] * element_size(tensor.dtype);
    return tensor;
  }
};

// The whole groups are one step, and a shorter last group is another.
Result<Plan> plan_groups(const std::vector<Tensor>& inputs, const Tensor& output,
                         const Quantize& quantize, const PlanOptions& options) {
  FQ_ASSIGN(const int64_t axis, check_axis("axis", quantize.axis, output.rank()));
  FQ_REQUIRE_AS(unsupported, output.rank() < kMaxRank, "x has ", output.rank(),
                " axes; the most with groups is ", kMaxRank - 1);
  const int64_t size = output.sizes[axis];
  const int64_t length = std::min(quantize.group_size, std::max<int64_t>(size, 1));
  Dims sizes = output.sizes;
  sizes[axis] = ceil_div(size, length);
  FQ_TRY(check_broadcast("scale", inputs[1], sizes));
  FQ_TRY(check_broadcast("offset", inputs[2], sizes));

  auto sequence = std::make_shared<Sequence>();
  sequence->inputs = inputs;
  sequence->outputs = {output};
  for (const Groups& groups :
       {Groups{axis, 0, size / length, length}, Groups{axis, size / length, 1, size % length}}) {
    std::vector<Place> sources = {Place::input(0), Place::input(1), Place::input(2)};
    Place destination = Place::output();
    FQ_ASSIGN(const Plan plan,
              plan_scaling({groups.split(inputs[0], length, false, sources[0]),
                            groups.split(broadcast_to(inputs[1], sizes), 1, true, sources[1]),
                            groups.split(broadcast_to(inputs[2], sizes), 1, true, sources[2])},
                           groups.split(output, length, false, destination), quantize, options));
    sequence->add_step(plan.operation(), sources, {destination});
    sequence->kernel = plan.kernel();
  }
  return make_plan(std::move(sequence));
}

}  // namespace

Result<Plan> plan_quantize(const Tensor& x, const Tensor& scale, const Tensor& offset,
                           const Quantize& quantize, const PlanOptions& options) {
  FQ_TRY(tosa::check_input("x", x, {float32, float16, bfloat16}));
  FQ_TRY(tosa::check_input("precision", {quantize.precision}, {float32, float16, bfloat16}));
  FQ_REQUIRE(quantize.round_mode <= RoundMode::trunc, "round_mode is unknown");
  FQ_REQUIRE(quantize.group_size >= 0, "group_size must not be negative, got ",
             quantize.group_size);
  const Tensor output = contiguous(int8, x.sizes);
  if (quantize.group_size > 0) return plan_groups({x, scale, offset}, output, quantize, options);
  FQ_TRY(check_broadcast("scale", scale, x.sizes));
  FQ_TRY(check_broadcast("offset", offset, x.sizes));
  return plan_scaling({x, scale, offset}, output, quantize, options);
}

}  // namespace fused_quant::ascend
