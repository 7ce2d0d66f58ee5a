// Random programs against their own steps, run one by one on separate memory.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/errors.h"
#include "harness.h"
#include "random.h"

namespace fused_quant::testing {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr int kThreads = 3;
constexpr int64_t kSamples = 5;
const QParams kGrid{{1}, {128}};

// Hosts may run their workers in any order, and need not overlap them.
template <bool Backward>
Threads one_after_another() {
  return {kThreads, [](void*, int workers, Threads::Work work, void* state) {
            for (int i = 0; i < workers; ++i) work(state, Backward ? workers - 1 - i : i);
          }};
}

Bytes run(const Plan& plan, const std::vector<const void*>& inputs, const Threads& threads = {}) {
  Bytes result(plan.output().numel());
  const Guarded workspace(plan.workspace_size(), true);
  void* data = result.data();
  return plan.run(inputs, {&data, 1}, workspace.bytes(), threads).ok() ? result : Bytes();
}

// A chain of convolutions, activations and residual adds that reach back any distance.
Program random_program(Random& random, const Tensor& image) {
  const Operand inp{image, kGrid};
  const Output out{DType::uint8, kGrid};
  const PlanOptions options{kThreads};
  const int64_t channels = image.sizes[1];
  const Tensor filters = random.tensor(DType::int8, {channels, channels, 3, 3}, 1, [&] {
    return static_cast<double>(random.between(-127, 127));
  });
  const Weights weights = *Weights::prepare({filters, {{0.001F}}}, {.padding = {1}});
  const std::vector<Plan> plans = {*plan_convolution(inp, weights, std::nullopt, out, options),
                                   *plan_hardswish(inp, out, options),
                                   *plan_add(inp, inp, -0.5, out, options)};
  Program program{{image}, {image}};
  std::vector<Place> values = {Place::input()};
  for (int64_t left = random.between(1, 12); left > 0; --left) {
    const Plan& plan = plans[random.between(0, 2)];
    std::vector<Place> inputs = {values.back(), values[random.between(0, std::ssize(values) - 1)]};
    inputs.resize(plan.inputs().size(), Place::input());
    values.push_back(left == 1 ? Place::output() : Place::temporary(1000 * left));
    program.steps.push_back({"step", plan, inputs, {values.back()}});
  }
  return program;
}

// A block of a mobile network. Its layers may run together, band by band.
Program random_block(Random& random, const Tensor& image, int threads) {
  const PlanOptions options{.threads = threads, .whole_model = true};
  const Output out{DType::uint8, kGrid};
  Program program{{image}};
  Tensor last = image;
  const auto append = [&](const Plan& plan) {
    const size_t turn = program.steps.size();
    std::vector<Place> inputs = {turn == 0 ? Place::input() : Place::temporary(turn),
                                 Place::input()};
    inputs.resize(plan.inputs().size(), Place::input());
    program.steps.push_back({"step", plan, inputs, {Place::temporary(turn + 1)}});
    last = plan.output();
  };
  const auto convolve = [&](int64_t outputs, int64_t kernel, const ConvolutionOptions& geometry) {
    const Dims sizes = {outputs, last.sizes[1] / geometry.groups, kernel, kernel};
    const Tensor filters = random.tensor(
        DType::int8, sizes, 1, [&] { return static_cast<double>(random.between(-127, 127)); });
    const float scale = 0.012F / std::sqrt(static_cast<float>(sizes[1] * kernel * kernel));
    const Weights weights = *Weights::prepare({filters, {{scale}}}, geometry);
    PlanOptions forced = options;
    forced.kernel = random.pick({"", "", "", "winograd4", "narrow_bytes"});
    const Result<Plan> plan = plan_convolution({last, kGrid}, weights, std::nullopt, out, forced);
    append(plan.ok() ? *plan
                     : *plan_convolution({last, kGrid}, weights, std::nullopt, out, options));
    if (random.chance(0.25)) append(*plan_hardswish({last, kGrid}, out, options));
  };
  const int64_t wide = random.pick({32, 72, 192});
  const int64_t first = random.pick({1, 1, 3});
  convolve(wide, first, {.padding = {first / 2}});
  const int64_t kernel = random.pick({3, 3, 5});
  const int64_t dilation = random.pick({1, 1, 1, 2});
  convolve(wide, kernel,
           {.stride = {random.pick({1, 1, 2, 4})},
            .padding = {kernel / 2 * dilation * random.pick({0, 1, 1, 1, 3})},
            .dilation = {dilation},
            .groups = wide});
  if (random.chance(0.8)) convolve(random.chance(0.2) ? 1 : image.sizes[1], 1, {});
  if (last.sizes == image.sizes)
    append(*plan_add({last, kGrid}, {image, kGrid}, -0.5, out, options));
  program.steps.back().outputs = {Place::output()};
  program.outputs = {last};
  return program;
}

Bytes run_step_by_step(const Program& program, const uint8_t* input) {
  std::vector<std::pair<Place, Bytes>> values = {
      {Place::input(), Bytes(input, input + program.inputs[0].numel())}};
  for (const ProgramStep& step : program.steps) {
    std::vector<const void*> inputs;
    for (const Place& place : step.inputs) {
      inputs.push_back(
          std::ranges::find(values, place, &std::pair<Place, Bytes>::first)->second.data());
    }
    values.emplace_back(step.outputs[0], run(step.plan, inputs));
  }
  return values.back().second;
}

void check_random_program(uint64_t seed, Tally& tally) {
  Random random(seed);
  const int64_t side = random.pick({3, 11, 28, 40});
  const Tensor image =
      channels_last(DType::uint8, {1, random.pick({5, 16, 24, 32, 64}), side, side});
  const Program program = random_program(random, image);
  const int64_t size = image.numel();
  Bytes batch(kSamples * size);
  std::ranges::generate(batch, [&] { return random.between(0, 255); });
  Bytes expected;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const Bytes result = run_step_by_step(program, &batch[sample * size]);
    expected.insert(expected.end(), result.begin(), result.end());
  }
  const Bytes first(expected.begin(), expected.begin() + size);
  const Plan plan = *plan_program(program);
  const Plan repeated = *plan_repeated(plan, {kSamples, {size}, {size}}, kThreads);
  for (const Threads& host :
       {real_threads(kThreads), one_after_another<false>(), one_after_another<true>(), Threads{}}) {
    tally.record(run(plan, {batch.data()}, host) == first ? "" : join("program ", seed));
    tally.record(run(repeated, {batch.data()}, host) == expected ? "" : join("repeated ", seed));
  }
}

// Returns whether any two of its convolutions ran as one step.
bool check_random_block(uint64_t seed, Tally& tally) {
  Random random(seed);
  const Tensor image = channels_last(DType::uint8, {random.pick({1, 1, 2}), random.pick({8, 24}),
                                                    random.between(9, 70), random.between(9, 70)});
  const Program program = random_block(random, image, random.pick({1, kThreads}));
  Bytes input(image.numel());
  std::ranges::generate(input, [&] { return random.between(0, 255); });
  const Bytes expected = run_step_by_step(program, input.data());
  StepTimers timers;
  const Plan plan = *plan_program(program, &timers);
  for (const Threads& host : {real_threads(kThreads), one_after_another<true>(), Threads{}})
    tally.record(run(plan, {input.data()}, host) == expected ? "" : join("block ", seed));
  const std::string& kernels = timers.front()->step.plan.kernel();
  return std::ranges::any_of(
      std::array{"+ sliding", "+ lanewise", "+ winograd"},
      [&](const char* name) { return kernels.find(name) != std::string::npos; });
}

void check_reuse_and_refusals(Tally& tally) {
  const Tensor row = contiguous(DType::uint8, {4096});
  const Plan relu = *plan_relu({row, kGrid}, {DType::uint8, kGrid});
  Program chain{{row}, {row}};
  for (size_t i = 0; i < 100; ++i) {
    chain.steps.push_back({"relu",
                           relu,
                           {i == 0 ? Place::input() : Place::temporary(i)},
                           {i == 99 ? Place::output() : Place::temporary(i + 1)}});
  }
  const size_t bytes = plan_program(chain)->workspace_size() - relu.workspace_size();
  tally.record(bytes < 3 * 4096 ? "" : join("a chain takes ", bytes, " bytes"));

  const std::vector<ProgramStep> faulty = {
      {"too few inputs", relu, {}, {Place::output()}},
      {"no such input", relu, {Place::input(1)}, {Place::output()}},
      {"past the end", relu, {Place::input() + 1}, {Place::output()}},
      {"before the start", relu, {Place::input()}, {Place::temporary(0) + -1}},
      {"null constant", relu, {Place::constant(nullptr)}, {Place::output()}},
      {"overwrites the input", relu, {Place::temporary(0)}, {Place::input()}}};
  for (const ProgramStep& step : faulty) {
    const std::string message = plan_program({{row}, {row}, {step}}).status().message();
    tally.record(message.find(step.name) != std::string::npos ? "" : step.name);
  }
  tally.record(plan_repeated(relu, {2, {4096}, {4095}}).ok() ? "overlapping repetitions" : "");
}

}  // namespace
}  // namespace fused_quant::testing

int main(int argc, char** argv) {
  using namespace fused_quant::testing;
  Tally tally;
  const int64_t cases = argument(argc, argv, 1, 40);
  int64_t banded = 0;
  for (int64_t seed = cases; seed > 0; --seed) {
    check_random_program(seed, tally);
    banded += check_random_block(seed, tally) ? 1 : 0;
  }
  std::printf("%ld blocks ran by bands\n", static_cast<long>(banded));
  if (cases >= 40 && banded == 0) tally.record("no block ran by bands");
  check_reuse_and_refusals(tally);
  return tally.finish("programs");
}
