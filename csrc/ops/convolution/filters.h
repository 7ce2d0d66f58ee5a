// Weights as the algorithms see them: one filter per output channel, [tap][input channel].
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "ops/convolution/problem.h"
#include "ops/validate.h"

namespace fused_quant::convolution {

// A place in the weight tensor, or a step through it.
struct WeightIndex {
  int64_t element = 0;
  int64_t qparam = 0;  // Along the axis of the qparams.

  WeightIndex operator+(const WeightIndex& other) const {
    return {element + other.element, qparam + other.qparam};
  }
  WeightIndex operator*(int64_t count) const { return {element * count, qparam * count}; }
};

struct FilterLayout {
  Channels channels;
  WeightIndex group;
  WeightIndex output;  // Within a group, as is `input`.
  WeightIndex input;
  // The taps form a grid, whose first axes are the spatial ones.
  Extent taps{};
  WeightIndex first_tap;
  std::array<WeightIndex, kAxes> tap_steps;

  WeightIndex tap(const Extent& index) const {
    WeightIndex at = first_tap;
    for (int axis = 0; axis < kAxes; ++axis) at = at + tap_steps[axis] * index[axis];
    return at;
  }

  WeightIndex filter(int64_t channel) const {
    return group * (channel / channels.group_outputs) + output * (channel % channels.group_outputs);
  }
};

// Of weights less their zero point.
struct FilterSums {
  int64_t sum;
  int64_t magnitude;  // The sum of absolute values.
};

using PackedWeights = std::shared_ptr<const Buffer<std::byte>>;

class Filters {
 public:
  // `weight` must outlive this. If `exact`, it holds bytes, with one scale per filter.
  Filters(const CheckedOperand& weight, const FilterLayout& layout, bool exact)
      : weight_(weight), layout_(layout), exact_(exact) {}
  // Finds the sums and extremes of exact filters.
  Status measure();

  bool exact() const { return exact_; }
  const Channels& channels() const { return layout_.channels; }
  int64_t size() const { return volume(layout_.taps) * channels().group_inputs; }

  // Exact filters only:
  float scale(int64_t channel) const;
  const FilterSums& sums(int64_t channel) const { return sums_[channel]; }
  int64_t largest_magnitude() const { return largest_magnitude_; }
  int32_t min() const { return min_; }
  int32_t max() const { return max_; }

  // Writes size() values: real ones, or else whole numbers less their zero point.
  void read(int64_t channel, bool real, float* values) const;

  // Calls `pack` the first time that `format` is asked for. That it is unsupported is kept too.
  Result<PackedWeights> packed(const std::string& format,
                               const std::function<Result<PackedWeights>()>& pack) const;
  int64_t bytes() const;

 private:
  const CheckedOperand& weight_;
  FilterLayout layout_;
  bool exact_;
  Buffer<FilterSums> sums_;
  int64_t largest_magnitude_ = 0;
  int32_t min_ = 0;
  int32_t max_ = 0;

  mutable std::mutex mutex_;
  mutable std::map<std::string, Result<PackedWeights>> packed_;
};

}  // namespace fused_quant::convolution
