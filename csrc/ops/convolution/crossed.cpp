#include "ops/convolution/crossed.h"

#include <algorithm>

namespace fused_quant::convolution {
namespace {

using kernels::kLeastCrossedRows;
using kernels::kMostCrossedRows;

// In halves of a row. A block of tiles takes about one such more time than its rows do.
int64_t half_rows(int64_t tiles, int64_t rows) {
  return (static_cast<uint32_t>(tiles + rows - 1) / static_cast<uint32_t>(rows)) * (2 * rows + 1);
}

// All blocks have one height, so the last may run past the tiles.
int64_t block_rows(int64_t tiles) {
  int64_t best = kMostCrossedRows;
  for (int64_t rows = kLeastCrossedRows; rows < kMostCrossedRows; ++rows) {
    if (half_rows(tiles, rows) < half_rows(tiles, best)) best = rows;
  }
  return best;
}

}  // namespace

double CrossedProducts::cycles(int64_t tiles, int64_t positions, int64_t steps) const {
  return static_cast<double>(half_rows(tiles, block_rows(tiles))) / 2 *
         (static_cast<double>(steps) * kernels_.dot.cycles + 0.5 * static_cast<double>(positions));
}

double CrossedProducts::input_term_ops(int64_t tiles, int64_t positions, int64_t steps) {
  return static_cast<double>(round_up(tiles, 8) * 2 * (steps + positions));
}

void CrossedProducts::add_position(const std::vector<int32_t>& steps) {
  for (const int32_t step : steps) steps_.push_back(step);
  step_counts_.push_back(static_cast<int32_t>(steps.size()));
}

// For an input of zeros, the products are those terms alone.
FQ_PLANNING Result<PackedWeights> CrossedProducts::find_weight_terms(
    int64_t tile, const Panels& panels, const std::byte* weights) const {
  const int64_t room = tile * tile * panels.width();
  const int64_t product_stride = kMostCrossedRows * panels.width() * 4;
  const int64_t panel_bytes = std::ssize(steps_) * panels.width() * step_bytes(kernels_.dot);
  FQ_ASSIGN(auto terms, Buffer<std::byte>::allocate(panels.count() * room * 4));
  FQ_ASSIGN(const auto zeros,
            Buffer<int32_t>::allocate(kMostCrossedRows * panels.lanes() + std::ssize(steps_)));
  FQ_ASSIGN(const auto products,
            Buffer<std::byte>::allocate(std::ssize(step_counts_) * product_stride));
  kernels::CrossedJob job{.input = reinterpret_cast<const std::byte*>(zeros.data()),
                          .steps = zeros.data(),
                          .step_counts = step_counts_.data(),
                          .positions = std::ssize(step_counts_),
                          .tiles = 1,

                          .products = products.data(),
                          .product_stride = product_stride};
  for (int64_t index = 0; index < panels.count(); ++index) {
    job.weights = weights + index * panel_bytes;
    multiply(job, panels[index]);
    kernels_.transform_terms[tile / 4](
        {.products = products.data(),
         .position_stride = product_stride,
         .channels = panels[index].vectors * panels.lanes(),
         .sums = reinterpret_cast<int32_t*>(terms.data()) + index * room});
  }
  return PackedWeights(std::make_shared<Buffer<std::byte>>(std::move(terms)));
}

void CrossedProducts::multiply(const kernels::CrossedJob& job, const Panel& panel) const {
  if (panel.vectors == 1) return kernels_.multiply_one_vector(job);
  kernels_.multiply[block_rows(job.tiles) - kLeastCrossedRows](job);
}

}  // namespace fused_quant::convolution
