// What stands behind the public Weights: the checked tensor and geometry, and their filters.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "base/buffer.h"
#include "fused_quant/convolution.h"
#include "ops/convolution/filters.h"
#include "ops/validate.h"

namespace fused_quant {

namespace convolution {

// The most weights in one filter. It keeps a filter's offsets within int32.
constexpr int64_t kMaxFilterSize = int64_t{1} << 27;

// The geometry of one spatial axis, as the caller gave it.
struct Window {
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  int64_t output_padding;
};

// Taps first, first + step, ... of one axis.
struct TapRun {
  int64_t first;
  int64_t step;
  int64_t count;
};

// Filters that are applied together. A transposed convolution has one for each combination of
// taps that land on the same outputs, in falling order; any other has just one.
struct Phase {
  Phase(std::vector<TapRun> tap_runs, const CheckedOperand& weight, const FilterLayout& layout,
        bool exact)
      : taps(std::move(tap_runs)), filters(weight, layout, exact) {}

  std::vector<TapRun> taps;
  Filters filters;
};

}  // namespace convolution

class PreparedWeights {
 public:
  WeightForm form = WeightForm::convolution;
  convolution::Channels channels;
  std::vector<convolution::Window> windows;
  int64_t filter_size = 0;
  // Each refers to `weight`. The last has no taps, and gives the bias alone.
  std::deque<convolution::Phase> phases;

  Tensor original;  // The caller's layout.
  CheckedOperand weight;
  Buffer<std::byte> copy;
};

}  // namespace fused_quant
