// Threads that share weights, a plan, a program and a cache, with changing shapes, must get the
// bytes that one thread gets alone. `make test-sanitize` runs this under ThreadSanitizer.
// Usage: test_threads [rounds]
#include <latch>

#include "base/errors.h"
#include "harness.h"
#include "random.h"

namespace fused_quant::testing {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr int kCallers = 8;
constexpr int kWorkers = 2;
constexpr int64_t kChannels = 16;
constexpr int64_t kShapes = 4;
constexpr float kWeightScale = 0.001F;
constexpr float kScale = 1;
constexpr int64_t kZeroPoint = 128;
const QParams kGrid{{kScale}, {kZeroPoint}};

Bytes run(const Result<Plan>& plan, const Tensor& image) {
  if (!plan.ok()) return {};
  Bytes result(plan->output().numel());
  std::vector<std::byte> workspace(plan->workspace_size());
  const Status status = plan->run(image.data, result.data(), workspace, real_threads(kWorkers));
  return status.ok() ? result : Bytes();
}

Result<Plan> convolution(const Tensor& image, const Weights& weights, const std::string& kernel) {
  return plan_convolution({image, kGrid}, weights, {}, {DType::uint8, kGrid},
                          {.threads = kWorkers, .kernel = kernel});
}

// The same convolution, in schema order.
std::vector<Argument> boxed_arguments(const Tensor& image, const Tensor& filters) {
  const Argument none;
  const Tensor zero_point = contiguous(DType::int64, {}, &kZeroPoint);
  const auto scalar = [](const float& value) { return contiguous(DType::float32, {}, &value); };
  std::vector<Argument> arguments = {image, filters, none};
  const auto add_block = [&](const Argument& scale, const Argument& zero, DType dtype) {
    arguments.insert(arguments.end(), {scale, zero, dtype, none, none, none});
  };
  add_block(scalar(kScale), zero_point, DType::uint8);
  add_block(scalar(kWeightScale), none, DType::int8);
  add_block(none, none, DType::float32);
  add_block(scalar(kScale), zero_point, DType::uint8);
  arguments.insert(arguments.end(), {Dims{1}, Dims{1}, Dims{1}, int64_t{1}});
  return arguments;
}

// Relu changes nothing that it has already seen, so the result is that of one relu.
Result<Plan> convolution_and_relus(const Plan& convolution) {
  const Tensor& out = convolution.output();
  FQ_ASSIGN(const Plan relu, plan_relu({out, kGrid}, {DType::uint8, kGrid}, {kWorkers}));
  return plan_program({convolution.inputs(),
                       {out},
                       {{"convolution", convolution, {Place::input()}, {Place::temporary(0)}},
                        {"relu", relu, {Place::temporary(0)}, {Place::temporary(1)}},
                        {"relu", relu, {Place::temporary(1)}, {Place::output()}}}});
}

struct Shape {
  Tensor image;
  Plan plan;
  Plan program;
  Bytes expected;
};

struct Shared {
  Tensor filters;
  Weights weights;  // Not yet packed, so that the callers race to pack them.
  std::vector<Shape> shapes;
};

Shared make_shared_state(Random& random) {
  const auto values = [&](int64_t low) {
    return [&random, low] { return static_cast<double>(random.between(low, low + 255)); };
  };
  const Tensor filters = random.tensor(DType::int8, {kChannels, kChannels, 3, 3}, 1, values(-128));
  const auto prepare = [&] {
    return *Weights::prepare({filters, {{kWeightScale}}}, {.padding = {1}});
  };
  Shared shared{filters, prepare()};
  for (int64_t i = 0; i < kShapes; ++i) {
    const Tensor image = random.tensor(DType::uint8, {1, kChannels, 3 + 12 * i, 30}, 1, values(0));
    const Plan plan = *convolution(image, prepare(), "");
    shared.shapes.push_back({image, plan, *convolution_and_relus(plan), run(plan, image)});
  }
  return shared;
}

// Returns the first fault.
Status call_everything(const Shared& shared, Cache& cache, int64_t caller) {
  const std::vector<std::string> kernels = convolution_kernels(*default_isa());
  FQ_ASSIGN(const Operator* op, find_operator("convolution"));
  for (int64_t turn = caller; turn < caller + kShapes; ++turn) {
    const auto& [image, plan, program, expected] = shared.shapes[turn % kShapes];
    FQ_REQUIRE(!expected.empty(), "the convolution failed");
    const std::string& kernel = kernels[turn % kernels.size()];
    for (const std::string& forced : {std::string(), kernel}) {
      const Result<Plan> own = convolution(image, shared.weights, forced);
      if (!forced.empty() && own.status().code() == Code::unsupported) continue;
      FQ_REQUIRE(run(own, image) == expected, "shared weights ", forced);
    }
    FQ_REQUIRE(shared.weights.bytes() > 0, "size of the weights");
    FQ_REQUIRE(run(plan, image) == expected, "shared plan");

    Bytes rectified = expected;
    for (uint8_t& value : rectified) value = std::max<uint8_t>(value, kZeroPoint);
    FQ_REQUIRE(run(program, image) == rectified, "shared program");

    const Result<Plan> cached = cache.plan(*op, boxed_arguments(image, shared.filters),
                                           {{kWorkers}}, real_threads(kWorkers));
    FQ_REQUIRE(run(cached, image) == expected, "shared cache ", cached.status().message());
    if (turn == kCallers) cache.clear();
    if (turn == kCallers + 1) cache.set_limit(cache.bytes() / 2);
  }
  return {};
}

void check_round(int64_t seed, Tally& tally) {
  Random random(seed);
  const Shared shared = make_shared_state(random);
  Cache cache;
  std::vector<Status> faults(kCallers);
  std::latch start(kCallers);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      start.arrive_and_wait();
      faults[caller] = call_everything(shared, cache, caller);
    });
  }
  callers.clear();
  for (const Status& fault : faults) tally.record(fault.message());
}

}  // namespace
}  // namespace fused_quant::testing

int main(int argc, char** argv) {
  using namespace fused_quant::testing;
  Tally tally;
  for (int64_t seed = argument(argc, argv, 1, 3); seed > 0; --seed) check_round(seed, tally);
  return tally.finish("threads");
}
