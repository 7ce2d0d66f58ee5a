// Laying out weights in the order in which a tile kernel reads them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/convolution/table.h"
#include "ops/convolution/filters.h"

namespace fused_quant::convolution {

// The output channels that one call of a tile kernel covers.
struct Panel {
  int64_t group;
  int64_t first;  // Counted over all groups.
  int64_t channels;
  int64_t vectors;
};

// Each group's output channels, cut into panels of `vectors` vectors and a narrower last one.
class Panels {
 public:
  Panels(int64_t groups, int64_t group_outputs, int64_t lanes, int64_t vectors)
      : groups_(groups),
        group_outputs_(group_outputs),
        lanes_(lanes),
        vectors_(std::min(vectors, ceil_div(group_outputs, lanes))),
        per_group_(ceil_div(group_outputs, width())) {}

  int64_t count() const { return groups_ * per_group_; }
  int64_t lanes() const { return lanes_; }
  int64_t vectors() const { return vectors_; }
  int64_t width() const { return vectors_ * lanes_; }
  double mean_vectors() const {
    return static_cast<double>(ceil_div(group_outputs_, lanes_)) / static_cast<double>(per_group_);
  }

  Panel operator[](int64_t index) const {
    const int64_t group = groups_ == 1 ? 0 : index / per_group_;
    const int64_t start = (index - group * per_group_) * width();
    const int64_t channels = std::min(width(), group_outputs_ - start);
    return {group, group * group_outputs_ + start, channels,
            channels == width() ? vectors_ : ceil_div(channels, lanes_)};
  }

 private:
  int64_t groups_;
  int64_t group_outputs_;
  int64_t lanes_;
  int64_t vectors_;
  int64_t per_group_;
};

// For each product of each step, the index of the filter's value that it takes, or kZeroWeight.
using Terms = std::vector<int32_t>;
constexpr int32_t kZeroWeight = -1;

struct FilterSource {
  int64_t size;
  std::function<void(int64_t channel, float* values)> read;
};

// Real values for a float dot product, and whole numbers for any other.
FilterSource plain_source(const Filters& filters, const kernels::DotKernels& dot);

// The bytes that one step takes for one output channel.
inline int64_t step_bytes(const kernels::DotKernels& dot) {
  return dot.depth * element_size(dot.weight);
}

// Gives [panel][slice][channel][term], with the room of a whole panel for a narrower one too.
// Unsupported if `dot` adds in 16 bits and these weights could saturate it.
Result<PackedWeights> pack(const FilterSource& source, const Terms& terms, const Panels& panels,
                           const kernels::DotKernels& dot);

}  // namespace fused_quant::convolution
