// Planning Winograd's products for kernels/convolution/crossed.h. The transformed input is
// [part][position][block of tiles][vector of channels][tile], which the kernels read in order.
// A step is one such vector. Every block has room for kMostCrossedRows tiles.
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
  static constexpr int64_t kStepBytes = kernels::kMostCrossedRows * kernels::kMaxVectorBytes;

  // `vectors` hold one tile's channels.
  CrossedProducts(const kernels::CrossedKernels& kernels, const Panels& panels, int64_t vectors)
      : kernels_(kernels),
        panels_(panels),
        block_bytes_(vectors * kStepBytes),
        tallest_only_(panels[panels.count() - 1].vectors == 1) {}

  // The cost model's cycles for a mean panel, and its instructions for the input terms.
  double cycles(int64_t tiles, int64_t positions, int64_t steps) const;
  static double input_term_ops(int64_t tiles, int64_t positions, int64_t steps);

  // For boxes of up to this many tiles: the bytes of one position, and the stride of input terms.
  int64_t position_bytes(int64_t tiles) const;
  static int64_t term_stride(int64_t tiles);
  // Appends the next position, with the offsets of its steps.
  void add_position(const std::vector<int32_t>& steps);
  // For each panel, in the form that the output transform takes. `weights` holds whole panels.
  Result<PackedWeights> find_weight_terms(int64_t tile, const std::byte* weights) const;

  // Where each tile starts in a position.
  void list_tiles(int64_t tiles, int64_t* offsets) const;
  // With all but its memory filled in.
  kernels::CrossedJob job(int64_t tiles) const;
  void multiply(const kernels::CrossedJob& job, const Panel& panel) const;

 private:
  int64_t block_rows(int64_t tiles) const;

  const kernels::CrossedKernels& kernels_;
  Panels panels_;
  int64_t block_bytes_;
  bool tallest_only_;                 // A panel of one vector has no other kernel.
  std::vector<int32_t> steps_ = {0};  // With one to spare, as the kernel looks ahead.
  std::vector<int32_t> step_counts_;
};

}  // namespace fused_quant::convolution
