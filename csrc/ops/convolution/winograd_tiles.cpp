#include "ops/convolution/winograd_tiles.h"

#include <bitset>

namespace fused_quant::convolution {

void TileGrid::list(const Extent& box, const Extent& strides, kernels::OutputTile* tiles,
                    int64_t* patterns) const {
  const int64_t down = spacing_[kRows] * strides[kRows];
  const int64_t across = spacing_[kColumns] * strides[kColumns];
  const int64_t pixels = tile_ * tile_;
  std::bitset<16> listed;
  for_each_run(box, [&](const Extent& first, int64_t count) {
    const int64_t rows = std::min(tile_, ceil_div(box[kRows] - first[kRows], spacing_[kRows]));
    int64_t left = ceil_div(box[kColumns] - first[kColumns], spacing_[kColumns]);
    for (int64_t i = 0; i < count; ++i, left -= tile_) {
      const int64_t columns = std::min(tile_, left);
      const int64_t pattern = (rows - 1) * tile_ + columns - 1;
      *tiles++ = {dot(first, strides) + i * tile_ * across, static_cast<int16_t>(pattern * pixels),
                  static_cast<uint8_t>(rows), static_cast<uint8_t>(columns)};
      if (listed[pattern]) continue;
      listed[pattern] = true;
      int64_t* offset = patterns + (pattern + 1) * pixels;
      for (int64_t y = 0; y < tile_; ++y) {
        for (int64_t x = 0; x < tile_; ++x)
          *--offset = y < rows && x < columns ? y * down + x * across : 0;
      }
    }
  });
}

int64_t TileGrid::list_pixels(const kernels::OutputTile* tiles, int64_t count,
                              const Extent& strides, int64_t* offsets) const {
  int64_t pixels = 0;
  for (const kernels::OutputTile* tile = tiles; tile != tiles + count; ++tile) {
    for (int64_t y = 0; y < tile->rows; ++y) {
      const int64_t row = tile->offset + y * spacing_[kRows] * strides[kRows];
      for (int64_t x = 0; x < tile->columns; ++x)
        offsets[pixels++] = row + x * spacing_[kColumns] * strides[kColumns];
    }
  }
  return pixels;
}

}  // namespace fused_quant::convolution
