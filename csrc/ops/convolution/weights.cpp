#include "ops/convolution/weights.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/snapshot.h"

namespace fused_quant {
namespace {

using namespace convolution;

// Which of the weight's axes is which.
struct WeightAxes {
  int64_t output;
  int64_t input;
  int64_t first_spatial;
};

WeightAxes axes_of(WeightForm form, int64_t rank) {
  if (form == WeightForm::channels_last) return {0, rank - 1, 1};
  return form == WeightForm::transposed ? WeightAxes{1, 0, 2} : WeightAxes{0, 1, 2};
}

Result<std::vector<Window>> check_windows(const Tensor& weight, const ConvolutionOptions& options) {
  if (options.form == WeightForm::linear) {
    FQ_REQUIRE(weight.rank() == 2, "weight must have 2 axes, got sizes ", weight.sizes);
    return std::vector<Window>{};
  }
  const int64_t axes = weight.rank() - 2;
  FQ_REQUIRE(axes >= 1 && axes <= 3, "weight must have 3, 4 or 5 axes, got sizes ", weight.sizes);
  const bool paired = std::ssize(options.padding) == 2 * axes;
  FQ_REQUIRE(paired || options.padding.size() == 1 || std::ssize(options.padding) == axes,
             "padding must have 1, ", axes, " or ", 2 * axes, " values, got ", options.padding);
  FQ_ASSIGN(const Dims padding,
            check_per_axis("padding", options.padding, paired ? 2 * axes : axes, 0));
  FQ_ASSIGN(const Dims stride, check_per_axis("stride", options.stride, axes, 1));
  FQ_ASSIGN(const Dims dilation, check_per_axis("dilation", options.dilation, axes, 1));
  FQ_ASSIGN(const Dims extra, check_per_axis("output_padding", options.output_padding, axes, 0));
  std::vector<Window> windows;
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t kernel = weight.sizes[axes_of(options.form, weight.rank()).first_spatial + i];
    FQ_REQUIRE(kernel > 0, "weight has an empty kernel: its sizes are ", weight.sizes);
    if (options.form == WeightForm::transposed) {
      FQ_REQUIRE(extra[i] < std::max(stride[i], dilation[i]), "output_padding ", extra,
                 " must be less than stride ", stride, " or dilation ", dilation);
    } else {
      FQ_REQUIRE(extra[i] == 0, "output_padding is for transposed weights only, got ", extra);
    }
    windows.push_back({kernel, stride[i], dilation[i], padding[paired ? 2 * i : i],
                       padding[paired ? 2 * i + 1 : i], extra[i]});
  }
  return windows;
}

Result<Channels> check_channels(const Tensor& weight, const ConvolutionOptions& options) {
  const int64_t groups = options.form == WeightForm::linear ? 1 : options.groups;
  FQ_REQUIRE(groups >= 1 && groups <= kMaxGeometry, "groups must be between 1 and ", kMaxGeometry,
             ", got ", groups);
  FQ_REQUIRE(weight.sizes[0] % groups == 0, "weight has ", weight.sizes[0],
             " channels on axis 0, which is not divisible by groups, ", groups);
  const int64_t split = weight.sizes[0] / groups;
  if (options.form == WeightForm::transposed) {
    FQ_REQUIRE(saturating_mul(weight.sizes[1], groups) <= kMaxBytes,
               "groups is too large: ", groups);
    return Channels{groups, split, weight.sizes[1]};
  }
  const int64_t group_inputs = weight.sizes[axes_of(options.form, weight.rank()).input];
  FQ_REQUIRE(saturating_mul(group_inputs, groups) <= kMaxBytes, "groups is too large: ", groups);
  return Channels{groups, group_inputs, split};
}

// Planning keeps something for each output channel of each phase, however little memory an
// expanded or empty weight takes.
Status check_plan_size(const PreparedWeights& prepared) {
  constexpr int64_t kMaxPhases = int64_t{1} << 18;
  FQ_REQUIRE_AS(unsupported, prepared.channels.outputs() <= kMaxFilterSize, "weight has ",
                prepared.channels.outputs(), " output channels; the most is ", kMaxFilterSize);
  if (prepared.form != WeightForm::transposed) return {};
  int64_t phases = 1;
  for (const Window& window : prepared.windows) phases *= std::min(window.stride, window.kernel);
  FQ_REQUIRE_AS(unsupported, phases <= kMaxPhases, "weight has ", phases,
                " taps within one stride; the most is ", kMaxPhases);
  return {};
}

// Taps t and u of a transposed convolution land on the same outputs if stride divides
// (t - u) * dilation.
std::vector<TapRun> tap_runs(const Window& window, bool transposed) {
  if (!transposed) return {{0, 1, window.kernel}};
  const int64_t period = window.stride / std::gcd(window.stride, window.dilation);
  std::vector<TapRun> runs;
  for (int64_t least = 0; least < std::min(period, window.kernel); ++least) {
    const int64_t count = ceil_div(window.kernel - least, period);
    runs.push_back({least + (count - 1) * period, -period, count});
  }
  return runs;
}

Status add_phases(PreparedWeights& prepared) {
  const CheckedOperand& weight = prepared.weight;
  const Channels& channels = prepared.channels;
  const bool transposed = prepared.form == WeightForm::transposed;
  const WeightAxes axes = axes_of(prepared.form, weight.tensor.rank());
  const auto step = [&](int64_t axis) {
    return WeightIndex{weight.tensor.strides[axis], axis == weight.quantization.axis ? 1 : 0};
  };
  const FilterLayout no_taps{
      .channels = channels,
      .group = step(0) * (transposed ? channels.group_inputs : channels.group_outputs),
      .output = step(axes.output),
      .input = step(axes.input)};
  const int64_t qparam_axis = weight.quantization.axis;
  const bool exact = element_size(weight.tensor.dtype) == 1 &&
                     (qparam_axis == kNoAxis || qparam_axis == axes.output ||
                      (qparam_axis == axes.input && channels.group_inputs == 1));

  // Each axis multiplies the phases found so far by its own runs of taps.
  using Partial = std::pair<std::vector<TapRun>, FilterLayout>;
  std::vector<Partial> partials = {{{}, no_taps}};
  partials[0].second.taps = {1, 1, 1, 1};
  for (int64_t i = 0; i < std::ssize(prepared.windows); ++i) {
    const WeightIndex along = step(axes.first_spatial + i);
    std::vector<Partial> longer;
    for (const Partial& partial : partials) {
      for (const TapRun& run : tap_runs(prepared.windows[i], transposed)) {
        auto& [runs, layout] = longer.emplace_back(partial);
        runs.push_back(run);
        layout.taps[i] = run.count;
        layout.first_tap = layout.first_tap + along * run.first;
        if (run.count > 1) layout.tap_steps[i] = along * run.step;
      }
    }
    partials = std::move(longer);
  }
  partials.push_back({{}, no_taps});
  for (auto& [runs, layout] : partials) {
    FQ_TRY(prepared.phases.emplace_back(std::move(runs), weight, layout, exact).filters.measure());
  }
  return {};
}

}  // namespace

Result<Weights> Weights::prepare(const Operand& weight, const ConvolutionOptions& options,
                                 Ownership ownership) {
  FQ_REQUIRE(options.form <= WeightForm::linear, "the form of the weights is unknown");
  auto prepared = std::make_shared<PreparedWeights>();
  prepared->form = options.form;
  prepared->original = weight.tensor;
  FQ_ASSIGN(prepared->weight, check_constant("weight", weight));
  FQ_ASSIGN(prepared->windows, check_windows(weight.tensor, options));
  FQ_ASSIGN(prepared->channels, check_channels(weight.tensor, options));
  int64_t taps = 1;
  for (const Window& window : prepared->windows) taps *= window.kernel;
  prepared->filter_size = taps * prepared->channels.group_inputs;
  FQ_REQUIRE_AS(unsupported, std::max(taps, prepared->filter_size) <= kMaxFilterSize,
                "weight has sizes ", weight.tensor.sizes, ", but a filter may hold at most ",
                kMaxFilterSize, " values");
  FQ_TRY(check_plan_size(*prepared));
  if (ownership == Ownership::copy) {
    const int64_t bytes = weight.tensor.numel() * element_size(weight.tensor.dtype);
    FQ_ASSIGN(prepared->copy, Buffer<std::byte>::allocate(bytes));
    prepared->weight.tensor = snapshot(weight.tensor, prepared->copy.data());
  }
  FQ_TRY(add_phases(*prepared));
  return Weights(std::move(prepared));
}

bool Weights::matches(const Tensor& weight, const Threads& threads) const {
  const Tensor& original = prepared_->original;
  if (weight.dtype != original.dtype || weight.sizes != original.sizes ||
      weight.strides != original.strides) {
    return false;
  }
  if (weight.numel() == 0) return true;
  if (weight.data == nullptr) return false;
  if (prepared_->copy.size() == 0) return weight.data == original.data;
  return matches_snapshot(weight, prepared_->copy.data(), threads);
}

size_t Weights::bytes() const {
  int64_t total = prepared_->copy.size();
  for (const Phase& phase : prepared_->phases) total += phase.filters.bytes();
  return total;
}

}  // namespace fused_quant
