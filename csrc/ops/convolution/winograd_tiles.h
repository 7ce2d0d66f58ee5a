// How Winograd's tiles cover a box of outputs. Dilation spaces out a tile's outputs, so that tiles
// of several phases interleave.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "kernels/convolution/table.h"
#include "ops/convolution/problem.h"

namespace fused_quant::convolution {

class TileGrid {
 public:
  TileGrid(const Problem& problem, int64_t tile)
      : tile_(tile), spacing_(problem.along(&Axis::dilation)) {}

  Extent granule() const { return {1, 1, tile_ * spacing_[kRows], tile_ * spacing_[kColumns]}; }
  int64_t count(const Extent& box) const {
    return box[0] * box[1] * count_along(kRows, box[kRows]) * count_along(kColumns, box[kColumns]);
  }

  // Calls body(first output, tiles) for each run of tiles that follow one another along a row.
  template <class Body>
  void for_each_run(const Extent& box, const Body& body) const {
    const int64_t gap = spacing_[kColumns];
    const Extent rows = {box[0], box[1], std::min(spacing_[kRows], box[kRows]), 1};
    for_each_index(rows, [&](Extent first) {
      for (; first[kRows] < box[kRows]; first[kRows] += tile_ * spacing_[kRows]) {
        for (int64_t phase = 0; phase < std::min(gap, box[kColumns]); ++phase) {
          first[kColumns] = phase;
          body(first, ceil_div(box[kColumns] - phase, tile_ * gap));
        }
      }
    });
  }

  // Fills in a box's tiles, in that order, and the patterns that they use.
  void list(const Extent& box, const Extent& strides, kernels::OutputTile* tiles,
            int64_t* patterns) const;
  // Fills in the offsets of the pixels that some tiles have, and returns their number.
  int64_t list_pixels(const kernels::OutputTile* tiles, int64_t count, const Extent& strides,
                      int64_t* offsets) const;

 private:
  int64_t count_along(int axis, int64_t outputs) const {
    const int64_t block = tile_ * spacing_[axis];
    return outputs / block * spacing_[axis] + std::min(outputs % block, spacing_[axis]);
  }

  int64_t tile_;
  Extent spacing_;
};

}  // namespace fused_quant::convolution
