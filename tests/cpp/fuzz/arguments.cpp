// A libFuzzer target for the public API. Every call must give a status or a plan, in bounded time
// and memory. Small plans are run: a convolution must match the reference, and a sibling operator
// must give the bytes that `portable` gives on one thread.
#include <cstdio>
#include <functional>

#include "../convolution_checks.h"
#include "draw.h"
#include "ops/convolution/weights.h"

namespace fused_quant::testing {
namespace {

constexpr size_t kMostWorkspace = size_t{16} << 20;

// Planning rightly takes time for each channel, up to the limit past which it refuses.
bool is_slow_to_plan(int64_t channels) {
  return channels > 4096 && channels <= convolution::kMaxFilterSize;
}

void expect_no(const std::string& fault) {
  if (fault.empty()) return;
  std::fprintf(stderr, "FAILED %s\n", fault.c_str());
  std::abort();
}

bool accepted(const Status& status) {
  if (!status.ok() && status.message().empty()) expect_no("a refusal has no message");
  return status.ok();
}

bool can_run(const Result<Plan>& plan) {
  return accepted(plan.status()) && plan->workspace_size() <= kMostWorkspace &&
         std::ranges::all_of(plan->inputs(), Draw::is_small) &&
         std::ranges::all_of(plan->outputs(), Draw::is_small);
}

Status run(const Plan& plan, const std::vector<const void*>& inputs,
           const std::vector<void*>& outputs) {
  const Guarded workspace(plan.workspace_size(), true);
  const Threads in_turn{3, [](void*, int workers, Threads::Work work, void* state) {
                          for (int i = 0; i < workers; ++i) work(state, i);
                        }};
  return plan.run(inputs, outputs, workspace.bytes(), in_turn);
}

Convolution draw_convolution(Draw& draw) {
  const WeightForm form = draw.enumerator(WeightForm::linear);
  const bool transposed = form == WeightForm::transposed;
  const bool last = form == WeightForm::linear || form == WeightForm::channels_last;
  const int64_t axes = form == WeightForm::linear ? 0 : draw.between(1, 3);
  const int64_t groups = axes == 0 ? 1 : draw.between(1, 4);
  const int64_t inputs = draw.between(1, 5);
  const int64_t outputs = draw.between(1, 5);
  Dims inp = draw.extents(axes, 3, 7);
  inp.insert(last ? inp.end() : inp.begin(), groups * inputs);
  const Dims batch = draw.extents(draw.between(0, axes == 0 ? 7 : 1), 1, 2);
  inp.insert(inp.begin(), batch.begin(), batch.end());
  Dims weight = draw.list(axes, 1, 3);
  weight.insert(last ? weight.end() : weight.begin(), transposed ? outputs : inputs);
  weight.insert(weight.begin(), groups * (transposed ? inputs : outputs));
  Convolution convolution{draw.operand(inp), draw.operand(weight)};
  if (draw.flag()) convolution.bias = draw.operand({groups * outputs});
  convolution.options = {form,
                         draw.extents(axes, 1, 2),
                         draw.extents(draw.flag() ? 2 * axes : axes, 0, 2),
                         draw.extents(axes, 1, 2),
                         draw.list(axes, 0, 0),
                         draw.mostly(groups)};
  return convolution;
}

void fuzz_convolution(Draw& draw) {
  Convolution convolution = draw_convolution(draw);
  if (std::ranges::any_of(convolution.weight.tensor.sizes, is_slow_to_plan) ||
      is_slow_to_plan(convolution.options.groups)) {
    return;
  }
  const Result<Weights> weights = Weights::prepare(convolution.weight, convolution.options);
  if (!accepted(weights.status())) return;
  const auto plan_for =
      std::bind_front(plan_convolution, convolution.inp, *weights, convolution.bias);
  const Result<Plan> shape = plan_for(Output{}, PlanOptions{});
  if (!accepted(shape.status())) return;
  const Output out = draw.output(shape->output().sizes);
  PlanOptions options = draw.options();
  const std::vector<std::string> kernels = convolution_kernels(available_isas().back());
  if (draw.flag()) options.kernel = kernels[draw.between(0, std::ssize(kernels) - 1)];
  const Result<Plan> plan = plan_for(out, options);
  if (!can_run(plan)) return;
  convolution.out = {plan->output(), out.qparams};
  const std::span<std::byte> memory = draw.allocate(convolution.out.tensor);
  expect_no(
      run(*plan, {convolution.inp.tensor.data}, {const_cast<void*>(convolution.out.tensor.data)})
          .message());
  // Float sums overflow and underflow where the reference's doubles do not.
  if (draw.extreme_reals() && !reference::is_exact(convolution)) return;
  const std::string fault = compare(convolution, reference::evaluate(convolution), memory);
  if (!fault.empty()) expect_no(join(plan->kernel(), ": ", fault, "; ", describe(convolution)));
}

struct Sibling {
  std::function<Result<Plan>(const Output&, const PlanOptions&)> plan;
  std::vector<const void*> inputs;
};

Sibling draw_unary(Draw& draw, const Operand& inp) {
  if (draw.flag()) {
    const Operand table = draw.operand({256});
    return {std::bind_front(plan_lookup_table, inp, table)};
  }
  constexpr std::array kPlanners = {plan_convert, plan_relu, plan_hardswish};
  return {std::bind_front(kPlanners[draw.between(0, 2)], inp)};
}

Sibling draw_binary(Draw& draw, const Operand& inp) {
  const Operand other = draw.operand(draw.flag() ? Dims{1} : inp.tensor.sizes);
  if (draw.flag()) return {std::bind_front(plan_mul, inp, other), {other.tensor.data}};
  return {std::bind_front(plan_add, inp, other, draw.real(1.0)), {other.tensor.data}};
}

Sibling draw_bmm(Draw& draw, const Operand& inp) {
  Dims sizes = inp.tensor.sizes;
  if (sizes.size() == 3) sizes = {sizes[0], sizes[2], draw.between(1, 20)};
  const Operand other = draw.operand(sizes);
  if (std::ranges::any_of(other.tensor.sizes, is_slow_to_plan)) return {};
  return {std::bind_front(plan_bmm, inp, other), {other.tensor.data}};
}

Sibling draw_pool(Draw& draw, const Operand& inp) {
  const int64_t axes = draw.between(2, 3);
  if (draw.between(0, 3) == 0) {
    const Dims size = draw.extents(axes, 1, 9);
    return {std::bind_front(plan_adaptive_avg_pool, inp, draw.mostly(axes), size)};
  }
  PoolOptions pool{draw.mostly(axes),
                   draw.extents(axes, 2, 3),
                   draw.extents(axes, 1, 3),
                   draw.extents(axes, 0, 1),
                   draw.extents(1, 1, 2),
                   draw.flag(),
                   draw.flag()};
  if (draw.flag()) pool.divisor_override = draw.mostly(1, 9);
  if (draw.flag()) return {std::bind_front(draw.flag() ? plan_avg_pool : plan_max_pool, inp, pool)};
  return {[=](const Output& out, const PlanOptions& options) {
    return plan_max_pool_with_indices(inp, pool, out, {}, options);
  }};
}

Sibling draw_unpool(Draw& draw, const Operand& inp) {
  const Tensor indices = draw.tensor(draw.rarely() ? draw.dtype() : DType::int64, inp.tensor.sizes);
  return {std::bind_front(plan_max_unpool, inp, indices, draw.extents(2, 2, 9)), {indices.data}};
}

Sibling draw_resize(Draw& draw, const Operand& inp) {
  const int64_t axes = draw.between(2, 3);
  ResizeOptions resize{.spatial_axes = draw.mostly(axes), .align_corners = draw.flag()};
  if (draw.flag()) resize.output_size = draw.extents(axes, 1, 9);
  if (!resize.output_size || draw.rarely()) resize.scale_factors = {draw.real(1.5)};
  return {
      std::bind_front(draw.flag() ? plan_upsample_bilinear : plan_upsample_nearest, inp, resize)};
}

Sibling draw_cat(Draw& draw, const Operand& inp) {
  const std::vector<Operand> tensors = {inp, draw.operand(inp.tensor.sizes)};
  return {std::bind_front(plan_cat, tensors, draw.mostly(-1, 2)), {tensors[1].tensor.data}};
}

Sibling draw_pad(Draw& draw, const Operand& inp) {
  const PadOptions padding{draw.extents(2 * draw.between(1, 3), -1, 2),
                           draw.enumerator(PadMode::circular), draw.real(0.5)};
  return {std::bind_front(plan_pad, inp, padding)};
}

// The outputs' memory, or the reason for refusing the data.
std::string outcome(const Plan& plan, const Sibling& sibling, Draw& draw) {
  std::vector<std::span<std::byte>> memory;
  std::vector<void*> outputs;
  for (Tensor tensor : plan.outputs()) {
    memory.push_back(draw.allocate(tensor));
    outputs.push_back(const_cast<void*>(tensor.data));
  }
  const Status status = run(plan, sibling.inputs, outputs);
  std::string bytes = status.message();
  if (!accepted(status)) return bytes;
  for (const std::span<std::byte> part : memory) {
    bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
  }
  return bytes;
}

void fuzz_sibling(Draw& draw) {
  constexpr std::array kKinds = {draw_unary,  draw_binary, draw_bmm, draw_pool,
                                 draw_unpool, draw_resize, draw_cat, draw_pad};
  const auto kind = kKinds[draw.between(0, kKinds.size() - 1)];
  const Operand inp = draw.operand(draw.extents(draw.between(3, 4), 1, 6));
  Sibling sibling = kind(draw, inp);
  if (!sibling.plan) return;
  sibling.inputs.insert(sibling.inputs.begin(), inp.tensor.data);
  const Result<Plan> shape = sibling.plan({}, {});
  if (!accepted(shape.status())) return;
  const Output out = draw.output(shape->output().sizes);
  const Result<Plan> plan = sibling.plan(out, draw.options());
  if (!can_run(plan)) return;
  const std::string got = outcome(*plan, sibling, draw);
  // Neither the order of a float sum nor the bits of a NaN are promised.
  if (kind == draw_bmm || (draw.extreme_reals() && is_floating(out.dtype))) return;
  const Result<Plan> portable = sibling.plan(out, {1, Isa::portable});
  expect_no(portable.status().message());
  if (got != outcome(*portable, sibling, draw)) expect_no(plan->kernel() + " gives other bytes");
}

}  // namespace
}  // namespace fused_quant::testing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace fused_quant::testing;
  Draw draw({reinterpret_cast<const char*>(data), size});
  draw.flag() ? fuzz_sibling(draw) : fuzz_convolution(draw);
  return 0;
}
