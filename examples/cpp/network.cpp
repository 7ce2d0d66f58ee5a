// A small classifier on two threads: convolution with ReLU, global max pool, linear layer.
// Its logits are checked against plain loops.
#include <fused_quant/fused_quant.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

namespace fq = fused_quant;
using fq::DType;
using fq::Place;

namespace {

constexpr int64_t kSize = 64;
constexpr int64_t kColors = 3;
constexpr int64_t kFeatures = 32;
constexpr int64_t kClasses = 10;
constexpr int64_t kKernel = 3;
constexpr int64_t kMapSize = kSize - kKernel + 1;
// Powers of two, so that the check below rounds exactly as the library does.
constexpr float kPixelScale = 1.0F / 128;
constexpr float kWeightScale = 1.0F / 256;
constexpr float kFeatureScale = 1.0F / 64;
constexpr int64_t kPixelZero = 128;

template <class T>
std::vector<T> random_bytes(int64_t count) {
  static std::mt19937 generator;
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(generator());
  return values;
}

struct Model {
  std::vector<int8_t> filters = random_bytes<int8_t>(kFeatures * kKernel * kKernel * kColors);
  std::vector<int8_t> classifier = random_bytes<int8_t>(kClasses * kFeatures);
};

void check(const fq::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.message().c_str());
  std::exit(1);
}

template <class T>
T checked(fq::Result<T> result) {
  check(result.status());
  return *std::move(result);
}

// All checking, packing and allocation happens here.
fq::Plan plan_network(const Model& model, const fq::PlanOptions& options) {
  const fq::QParams weight_qparams{.scale = {kWeightScale}};
  // The smallest uint8 is the zero point, so clamping is the ReLU.
  const fq::Output features{DType::uint8, {.scale = {kFeatureScale}}};

  const fq::Operand image{fq::channels_last(DType::uint8, {1, kColors, kSize, kSize}),
                          {.scale = {kPixelScale}, .zero_point = {kPixelZero}}};
  const fq::Weights filters = checked(fq::Weights::prepare(
      {fq::channels_last(DType::int8, {kFeatures, kColors, kKernel, kKernel}, model.filters.data()),
       weight_qparams}));
  const fq::Plan convolve = checked(fq::plan_convolution(image, filters, {}, features, options));

  const fq::Plan pool = checked(fq::plan_max_pool({convolve.output(), features.qparams},
                                                  {.kernel_size = {kMapSize}}, features, options));

  const fq::Operand pooled{fq::contiguous(DType::uint8, {1, kFeatures}), features.qparams};
  const fq::Weights classifier = checked(fq::Weights::prepare(
      {fq::contiguous(DType::int8, {kClasses, kFeatures}, model.classifier.data()), weight_qparams},
      {.form = fq::WeightForm::linear}));
  const fq::Plan classify =
      checked(fq::plan_convolution(pooled, classifier, {}, {DType::float32}, options));

  return checked(fq::plan_program({
      .inputs = {image.tensor},
      .outputs = {classify.output()},
      .steps = {{"convolve", convolve, {Place::input()}, {Place::temporary(0)}},
                {"pool", pool, {Place::temporary(0)}, {Place::temporary(1)}},
                {"classify", classify, {Place::temporary(1)}, {Place::output()}}},
  }));
}

// A program calls this once per run. An application would use its thread pool.
void run_on_threads(void* /*context*/, int workers, fq::Threads::Work work, void* state) {
  std::vector<std::thread> helpers;
  for (int worker = 1; worker < workers; ++worker) helpers.emplace_back(work, state, worker);
  work(state, 0);
  for (std::thread& helper : helpers) helper.join();
}

int64_t plain_feature(const int8_t* filter, const std::vector<uint8_t>& image) {
  int64_t largest = 0;
  for (int64_t pixel = 0; pixel < kMapSize * kMapSize; ++pixel) {
    const uint8_t* window = &image[(pixel / kMapSize * kSize + pixel % kMapSize) * kColors];
    int64_t sum = 0;
    for (int64_t row = 0; row < kKernel; ++row) {
      for (int64_t i = 0; i < kKernel * kColors; ++i) {
        sum +=
            (window[row * kSize * kColors + i] - kPixelZero) * filter[row * kKernel * kColors + i];
      }
    }
    largest = std::max(largest, sum);
  }
  const float steps = static_cast<float>(largest) * kPixelScale * kWeightScale / kFeatureScale;
  return std::min<int64_t>(std::lrint(steps), UINT8_MAX);
}

std::vector<float> plain_logits(const Model& model, const std::vector<uint8_t>& image) {
  std::vector<float> logits(kClasses);
  for (int64_t f = 0; f < kFeatures; ++f) {
    const int64_t feature = plain_feature(&model.filters[f * kKernel * kKernel * kColors], image);
    for (int64_t c = 0; c < kClasses; ++c) {
      const auto product = static_cast<float>(feature * model.classifier[c * kFeatures + f]);
      logits[c] += product * kFeatureScale * kWeightScale;
    }
  }
  return logits;
}

}  // namespace

int main() {
  const Model model;
  const fq::Threads threads{.count = 2, .run = run_on_threads};
  const fq::Plan network = plan_network(model, {.threads = threads.count});
  std::vector<std::byte> workspace(network.workspace_size());

  const std::vector<uint8_t> image = random_bytes<uint8_t>(kSize * kSize * kColors);
  std::vector<float> logits(kClasses);
  check(network.run(image.data(), logits.data(), workspace, threads));

  for (const float logit : logits) std::printf("%.3f ", logit);
  const bool right = logits == plain_logits(model, image);
  std::printf("\nThe logits %s those of plain loops.\n", right ? "equal" : "DIFFER from");
  return right ? 0 : 1;
}
