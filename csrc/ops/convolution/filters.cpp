#include "ops/convolution/filters.h"

#include <algorithm>

#include "base/elements.h"

namespace fused_quant::convolution {

namespace {

// Weights that share their qparams.
struct Run {
  const void* data;
  int64_t first;
  int64_t step;
  int64_t count;
  int32_t zero_point;
  float scale;
};

using RunReader = void (*)(const Run& run, float* values);

template <class T>
FQ_INLINE void read_run(const Run run, float* values) {
  // Only int32 needs more than a float to hold the difference from its zero point.
  using Exact = std::conditional_t<std::is_same_v<T, int32_t>, double, float>;
  for (int64_t i = 0; i < run.count; ++i) {
    const auto stored = element_as<Exact, T>(run.data, run.first + i * run.step);
    values[i] = static_cast<float>(stored - static_cast<Exact>(run.zero_point)) * run.scale;
  }
}

// Only the usual types are worth the size of vector code.
template <class T>
void read_bytes(const Run& run, float* values) {
  read_run<T>(run, values);
}

template <class T>
FQ_PLANNING void read_wide(const Run& run, float* values) {
  read_run<T>(run, values);
}

}  // namespace

Status Filters::measure() {
  if (!exact_) return {};
  FQ_ASSIGN(sums_, Buffer<FilterSums>::allocate(channels().outputs()));
  FQ_ASSIGN(const auto values, Buffer<float>::allocate(size()));
  const float* filter = values.data();
  for (int64_t channel = 0; channel < channels().outputs(); ++channel) {
    read(channel, false, values.data());
    FilterSums sums{};
    int32_t least = min_;
    int32_t most = max_;
    for (int64_t i = 0; i < values.size(); ++i) {
      const auto value = static_cast<int32_t>(filter[i]);
      sums.sum += value;
      sums.magnitude += std::abs(value);
      least = std::min(least, value);
      most = std::max(most, value);
    }
    sums_[channel] = sums;
    largest_magnitude_ = std::max(largest_magnitude_, sums.magnitude);
    min_ = least;
    max_ = most;
  }
  return {};
}

float Filters::scale(int64_t channel) const {
  return weight_.quantization.scale(layout_.filter(channel).qparam);
}

void Filters::read(int64_t channel, bool real, float* values) const {
  const Quantization& qparams = weight_.quantization;
  const void* data = weight_.tensor.data;
  const WeightIndex filter = layout_.filter(channel);
  const WeightIndex step = layout_.input;
  const int64_t inputs = channels().group_inputs;
  const RunReader reader =
      visit_stored(weight_.tensor.dtype, [&]<class T>(TypeTag<T>) -> RunReader {
        if constexpr (sizeof(T) == 1)
          return read_bytes<T>;
        else
          return read_wide<T>;
      });
  const int64_t run = step.qparam == 0 ? inputs : 1;
  for_each_index(layout_.taps, [&](const Extent& index) {
    WeightIndex at = filter + layout_.tap(index);
    for (int64_t i = 0; i < inputs; i += run, at = at + step, values += run) {
      reader({data, at.element, step.element, run, qparams.zero_point(at.qparam),
              real ? qparams.scale(at.qparam) : 1},
             values);
    }
  });
}

Result<PackedWeights> Filters::packed(const std::string& format,
                                      const std::function<Result<PackedWeights>()>& pack) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = packed_.find(format); found != packed_.end()) return found->second;
  Result<PackedWeights> result = pack();
  if (result.status().code() != Code::out_of_memory) packed_.emplace(format, result);
  return result;
}

int64_t Filters::bytes() const {
  const std::scoped_lock lock(mutex_);
  int64_t total = sums_.size() * int64_t{sizeof(FilterSums)};
  for (const auto& [format, weights] : packed_) total += weights.ok() ? (*weights)->size() : 0;
  return total;
}

}  // namespace fused_quant::convolution
