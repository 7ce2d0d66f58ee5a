// Planning Winograd's products for kernels/convolution/crossed.h. The transformed input is
// [part][position][vector of channels][tile], and a step is one such vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/convolution/table.h"
#include "ops/convolution/filters.h"
#include "ops/convolution/pack.h"

namespace fused_quant::convolution {

class CrossedProducts {
 public:
  explicit CrossedProducts(const kernels::CrossedKernels& kernels) : kernels_(kernels) {}

  // The cost model's cycles for one vector of outputs, and those for the input terms.
  double cycles(int64_t tiles, int64_t positions, int64_t steps) const;
  static double input_term_ops(int64_t tiles, int64_t positions, int64_t steps);

  // Appends the next position, with the offsets of its steps.
  void add_position(const std::vector<int32_t>& steps);
  // Makes room for the terms of this many tiles, and returns the tiles that it then has room for.
  int64_t lay_out_input_terms(int64_t tiles) {
    return term_stride_ = round_up(tiles, kernels::kMaxVectorBytes / 4);
  }
  // For each panel, in the form that the output transform takes. `weights` holds whole panels.
  Result<PackedWeights> find_weight_terms(int64_t tile, const Panels& panels,
                                          const std::byte* weights) const;

  // With all but its memory and its tiles filled in.
  kernels::CrossedJob job() const {
    return {.steps = steps_.data(),
            .step_counts = step_counts_.data(),
            .positions = std::ssize(step_counts_),
            .term_stride = term_stride_};
  }
  void multiply(const kernels::CrossedJob& job, const Panel& panel) const;

 private:
  const kernels::CrossedKernels& kernels_;
  std::vector<int32_t> steps_;
  std::vector<int32_t> step_counts_;
  int64_t term_stride_ = 0;
};

}  // namespace fused_quant::convolution
