#include "ops/convolution/by_density.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace fused_quant::convolution {
namespace {

// Runs of adjacent channels. Together they give the density to within a few hundredths.
constexpr int64_t kRuns = 48;
constexpr int64_t kRun = kLeastSampledChannels;

struct Sample {
  std::array<int64_t, kRuns> starts;
  int64_t stride;
  std::byte zero;
  int64_t most_nonzeros;
};

Sample sample_of(const Problem& problem, double most_density) {
  const int64_t channels = problem.channels.inputs();
  Sample sample{.stride = problem.input.channel_stride,
                .zero = static_cast<std::byte>(problem.zero_point)};
  sample.most_nonzeros = static_cast<int64_t>(most_density * static_cast<double>(kRuns * kRun));
  // Knuth's linear congruential generator, so that no pattern in the input lines up with the runs.
  uint64_t state = 0;
  const auto below = [&](int64_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>((state >> 16U) % static_cast<uint64_t>(limit));
  };
  for (int64_t& start : sample.starts) {
    start = below(channels / kRun) * kRun * sample.stride;
    for (const Axis& axis : problem.axes) start += below(axis.input) * axis.input_stride;
  }
  return sample;
}

int64_t count_nonzeros(const Sample& sample, const std::byte* input) {
  std::array<uint8_t, kRun> counts{};
  for (const int64_t start : sample.starts) {
    std::array<std::byte, kRun> run;
    if (sample.stride == 1) {
      std::memcpy(run.data(), input + start, kRun);
    } else {
      for (int64_t i = 0; i < kRun; ++i) run[i] = input[start + i * sample.stride];
    }
    for (int64_t i = 0; i < kRun; ++i) counts[i] += run[i] != sample.zero ? 1 : 0;
  }
  return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

class ByDensity final : public Operation {
 public:
  FQ_PLANNING ByDensity(const Sample& sample, std::shared_ptr<const Operation> dense,
                        std::shared_ptr<const Operation> sparse)
      : Operation(*dense), sample_(sample), dense_(std::move(dense)), sparse_(std::move(sparse)) {
    workspace_bytes = std::max(workspace_bytes, sparse_->workspace_bytes);
    kernel.insert(kernel.find('/'), "|" + sparse_->kernel.substr(0, sparse_->kernel.find('/')));
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    const auto* input = static_cast<const std::byte*>(arguments.inputs[0]);
    const int64_t nonzeros = count_nonzeros(sample_, input);
    return (nonzeros < sample_.most_nonzeros ? sparse_ : dense_)->run(arguments, threads);
  }

  FQ_PLANNING std::shared_ptr<const Operation> followed_by(const Operation& next,
                                                           size_t position) const override {
    auto dense = dense_->followed_by(next, position);
    if (!dense) return nullptr;
    return std::make_shared<ByDensity>(sample_, std::move(dense),
                                       sparse_->followed_by(next, position));
  }

 private:
  Sample sample_;
  std::shared_ptr<const Operation> dense_;
  std::shared_ptr<const Operation> sparse_;
};

}  // namespace

FQ_PLANNING std::shared_ptr<const Operation> by_density(const Problem& problem,
                                                        std::shared_ptr<const Operation> dense,
                                                        std::shared_ptr<const Operation> sparse,
                                                        double most_density) {
  return std::make_shared<ByDensity>(sample_of(problem, most_density), std::move(dense),
                                     std::move(sparse));
}

}  // namespace fused_quant::convolution
