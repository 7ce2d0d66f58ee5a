#include "ops/convolution/crossed.h"

#include <algorithm>

namespace fused_quant::convolution {
namespace {

using kernels::kLeastCrossedRows;
using kernels::kMostCrossedRows;

constexpr double kLoneVectorExtra = 0.6;

// In halves of a row. A block of tiles takes about one such more time than its rows do.
int64_t half_rows(int64_t tiles, int64_t rows) { return ceil_div(tiles, rows) * (2 * rows + 1); }

}  // namespace

// All blocks have one height, so the last may run past the tiles.
int64_t CrossedProducts::block_rows(int64_t tiles) const {
  int64_t best = kMostCrossedRows;
  for (int64_t rows = kLeastCrossedRows; rows < kMostCrossedRows && !tallest_only_; ++rows) {
    if (half_rows(tiles, rows) < half_rows(tiles, best)) best = rows;
  }
  return best;
}

double CrossedProducts::cycles(int64_t tiles, int64_t positions, int64_t steps) const {
  // A last panel of one vector loads as much input as the others do.
  const double vectors =
      panels_.mean_vectors() +
      (tallest_only_ ? kLoneVectorExtra / static_cast<double>(panels_.count()) : 0);
  return vectors * static_cast<double>(half_rows(tiles, block_rows(tiles))) / 2 *
         (static_cast<double>(steps) * kernels_.dot.cycles + 0.5 * static_cast<double>(positions));
}

double CrossedProducts::input_term_ops(int64_t tiles, int64_t positions, int64_t steps) {
  return static_cast<double>(round_up(tiles, kMostCrossedRows) * 2 * (steps + positions));
}

FQ_PLANNING int64_t CrossedProducts::position_bytes(int64_t tiles) const {
  int64_t blocks = 0;
  // Fewer tiles may take more blocks, of a lesser height.
  for (int64_t count = tiles; ceil_div(count, kLeastCrossedRows) > blocks; --count)
    blocks = std::max(blocks, ceil_div(count, block_rows(count)));
  return blocks * block_bytes_;
}

int64_t CrossedProducts::term_stride(int64_t tiles) {
  return round_up(tiles + kMostCrossedRows, kernels::kMaxVectorBytes / 4);
}

FQ_PLANNING void CrossedProducts::add_position(const std::vector<int32_t>& steps) {
  steps_.insert(steps_.end() - 1, steps.begin(), steps.end());
  step_counts_.push_back(static_cast<int32_t>(steps.size()));
}

// For an input of zeros, the products are those terms alone.
FQ_PLANNING Result<PackedWeights> CrossedProducts::find_weight_terms(
    int64_t tile, const std::byte* weights) const {
  const int64_t room = tile * tile * panels_.width();
  const int64_t panel_bytes = (std::ssize(steps_) - 1) * panels_.width() * step_bytes(kernels_.dot);
  kernels::CrossedJob on_zeros = job(1);
  on_zeros.product_stride = kMostCrossedRows * panels_.width() * 4;
  FQ_ASSIGN(auto terms, Buffer<std::byte>::allocate(panels_.count() * room * 4));
  FQ_ASSIGN(const auto zeros, Buffer<int32_t>::allocate(kStepBytes / 4 + std::ssize(steps_)));
  FQ_ASSIGN(const auto products,
            Buffer<std::byte>::allocate(on_zeros.positions * on_zeros.product_stride));
  on_zeros.input = reinterpret_cast<const std::byte*>(zeros.data());
  on_zeros.steps = zeros.data();
  on_zeros.products = products.data();
  for (int64_t index = 0; index < panels_.count(); ++index) {
    on_zeros.weights = weights + index * panel_bytes;
    multiply(on_zeros, panels_[index]);
    kernels_.transform_terms[tile / 4](
        {.products = products.data(),
         .position_stride = on_zeros.product_stride,
         .channels = panels_[index].vectors * panels_.lanes(),
         .sums = reinterpret_cast<int32_t*>(terms.data()) + index * room});
  }
  return PackedWeights(std::make_shared<Buffer<std::byte>>(std::move(terms)));
}

void CrossedProducts::list_tiles(int64_t tiles, int64_t* offsets) const {
  const int64_t rows = block_rows(tiles);
  for (int64_t first = 0, block = 0; first < tiles; first += rows, block += block_bytes_) {
    for (int64_t row = 0; row < std::min(rows, tiles - first); ++row)
      offsets[first + row] = block + row * kernels::kMaxVectorBytes;
  }
}

kernels::CrossedJob CrossedProducts::job(int64_t tiles) const {
  return {.block_stride = block_bytes_,
          .steps = steps_.data(),
          .step_counts = step_counts_.data(),
          .positions = std::ssize(step_counts_),
          .tiles = tiles,
          .block_rows = block_rows(tiles)};
}

void CrossedProducts::multiply(const kernels::CrossedJob& job, const Panel& panel) const {
  if (panel.vectors == 1) return kernels_.multiply_one_vector(job);
  kernels_.multiply[job.block_rows - kLeastCrossedRows](job);
}

}  // namespace fused_quant::convolution
