// TOSA's operators and the Ascend quantizer through the C++ API, against guard pages. Every
// instruction set must give the bytes of the plainest one, which tests/npu checks against the
// reference model.
#include <algorithm>
#include <deque>
#include <functional>
#include <random>

#include "fused_quant/fused_quant.h"
#include "guarded.h"
#include "harness.h"

namespace fused_quant::testing {
namespace {

using enum DType;
using Bytes = std::vector<std::byte>;
using Planner = std::function<Result<Plan>(const PlanOptions&)>;

size_t bytes_of(const Tensor& tensor) { return tensor.numel() * element_size(tensor.dtype); }

void fill(std::span<std::byte> bytes, size_t seed) {
  std::minstd_rand random(seed + 1);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random() >> 8); });
}

// On dense inputs that depend only on their position and size. Empty for a failure.
Bytes run(const Planner& planner, const PlanOptions& options, bool guard_after) {
  const Result<Plan> plan = planner(options);
  if (!plan.ok()) return {};
  std::deque<Guarded> memory;
  std::vector<const void*> inputs;
  for (const Tensor& input : plan->inputs()) {
    fill(memory.emplace_back(bytes_of(input), guard_after).bytes(), inputs.size());
    inputs.push_back(memory.back().bytes().data());
  }
  const Guarded workspace(plan->workspace_size(), guard_after);
  const Guarded output(bytes_of(plan->output()), guard_after);
  void* data = output.bytes().data();
  if (!plan->run(inputs, {&data, 1}, workspace.bytes(), real_threads(options.threads)).ok())
    return {};
  return {output.bytes().begin(), output.bytes().end()};
}

void check(Tally& tally, const std::string& label, const Planner& planner,
           const Planner& same = {}) {
  const Bytes expected = run(same ? same : planner, {1, available_isas().front()}, true);
  for (const Isa isa : available_isas()) {
    for (const bool guard_after : {false, true}) {
      const bool right = !expected.empty() && run(planner, {3, isa}, guard_after) == expected;
      tally.record(right ? "" : label + " on " + std::string(name(isa)));
    }
  }
}

void check_convolutions(Tally& tally, DType dtype, int64_t channels) {
  Bytes values(9 * channels * std::max<int64_t>(channels, 2));
  fill(values, 7);
  const Tensor image = contiguous(dtype, {2, 7, 9, channels});
  const Tensor weight = contiguous(int8, {channels, 3, 3, channels}, values.data());
  const Tensor depthwise = contiguous(int8, {3, 3, channels, 2}, values.data());
  // The same weights, stored as [2, channels, 3, 3].
  Bytes moved(depthwise.numel());
  for (int64_t i = 0; i < depthwise.numel(); ++i) {
    moved[(i % 2 * channels + i / 2 % channels) * 9 + i / (2 * channels)] = values[i];
  }
  const Tensor strided{int8, depthwise.sizes, {3, 1, 9, 9 * channels}, moved.data()};

  const bool bytes = dtype == int8;
  const tosa::Rescale rescale{
      .multiplier = {bytes ? 1234567890 : 23456},
      .shift = {bytes ? 41 : 33},
      .output_zp = -7,
      .scale32 = bytes,
      .rounding_mode = bytes ? tosa::RoundingMode::double_round : tosa::RoundingMode::single_round};
  for (const auto& ending : {std::optional<tosa::Rescale>{}, std::optional{rescale}}) {
    const tosa::Convolution settings{
        .bias = {-99}, .weight_zp = 3, .pad = {1, 0, 2, 1}, .rescale = ending};
    const auto of = [&](auto function, const Tensor& filters) -> Planner {
      return std::bind_front(function, image, filters, settings);
    };
    check(tally, "conv2d", of(tosa::plan_conv2d, weight));
    check(tally, "transpose_conv2d", of(tosa::plan_transpose_conv2d, weight));
    check(tally, "depthwise_conv2d", of(tosa::plan_depthwise_conv2d, strided),
          of(tosa::plan_depthwise_conv2d, depthwise));
  }
}

void check_others(Tally& tally, DType dtype, int64_t channels) {
  const auto add = [&](const std::string& label, auto function, auto... arguments) {
    check(tally, label, std::bind_front(function, arguments...));
  };
  const Tensor image = contiguous(dtype, {2, 7, 9, channels});
  const Tensor sums = contiguous(dtype == int8 ? int32 : int64, image.sizes);
  const tosa::Pool pool{{3, 2}, {2, 1}, {1, 1, 0, 1}};
  Dims table(dtype == int8 ? 256 : 513);
  std::ranges::generate(table, [i = 0]() mutable { return i++ * 37 % 200 - 100; });
  add("matmul", tosa::plan_matmul, contiguous(dtype, {2, 5, 11}),
      contiguous(dtype, {2, 11, channels}), 0, 0);
  add("rescale", tosa::plan_rescale, sums,
      tosa::Rescale{Dims(channels, 23456),
                    Dims(channels, dtype == int8 ? 33 : 49),
                    0,
                    0,
                    dtype,
                    false,
                    {},
                    true});
  add("avg_pool2d", tosa::plan_avg_pool2d, image, 0, 0, pool);
  add("max_pool2d", tosa::plan_max_pool2d, image, pool);
  for (const auto mode : {tosa::ResizeMode::nearest, tosa::ResizeMode::bilinear}) {
    add("resize", tosa::plan_resize, image, tosa::Resize{{4, 2, 3, 1}, {-1, 0}, {1, 2}, mode});
  }
  add("table", tosa::plan_table, image, table);
  add("clamp", tosa::plan_clamp, image, -100, 90);
  add("negate", tosa::plan_negate, image, 0, 0);
  add("pad", tosa::plan_pad, image, Dims{0, 1, 2, 0, 1, 1, 3, 0}, 5);
  add("mul", tosa::plan_mul, contiguous(int32, image.sizes), contiguous(int32, {1, 1, 1, channels}),
      33);
  const Tensor groups = contiguous(bfloat16, {2, 7, 9, (channels + 3) / 4});
  add("ascend", ascend::plan_quantize, contiguous(float16, image.sizes), groups, groups,
      ascend::Quantize{.round_mode = ascend::RoundMode::round, .group_size = 4});
}

}  // namespace
}  // namespace fused_quant::testing

int main() {
  using namespace fused_quant;
  testing::Tally tally;
  for (const DType dtype : {DType::int8, DType::int16}) {
    for (const int64_t channels : {1, 7, 32, 45}) {
      testing::check_convolutions(tally, dtype, channels);
      testing::check_others(tally, dtype, channels);
    }
  }
  return tally.finish("npu");
}
