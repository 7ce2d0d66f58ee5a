// What the kernels of sparse.h take.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/convolution/jobs.h"

namespace fused_quant::kernels {

constexpr int kLongestListStep = 8;     // For a panel of one strip. Two strips take half as many.
constexpr int64_t kLongestChunk = 512;  // In channels.

// Lists of the values that are not 0, each padded with zeros to whole steps.
struct NonzeroLists {
  uint32_t* starts;  // Of each list, and the end of the last.
  uint8_t* values;   // With a vector of slack, as `rows` has.
  uint16_t* rows;    // Where a value's weights start in their block.
};

// For each chunk of channels, makes the lists [row][pixel], and then one of the channels that any
// of them has.
struct ListJob {
  const std::byte* source;
  int64_t rows;
  int64_t row_stride;
  int64_t row_pixels;
  int64_t pixel_stride;
  int64_t channels;
  int64_t chunk;
  uint16_t row_bytes;  // Of weights.
  uint32_t step;
  NonzeroLists lists;
};

// For each pixel p, the sum over blocks b of list input_offsets[p] + steps[b] times its weights.
struct SparseJob {
  NonzeroLists lists;
  const int64_t* input_offsets;
  const int32_t* steps;
  const int32_t* needed;  // For each block, the list of the channels that the next one reads.
  int64_t blocks;
  const std::byte* weights;  // [block][place in the chunk][channel of the panel]
  int64_t block_bytes;
  std::byte* sums;  // Room for a whole panel of each pixel.
  Destination out;
  const ByteEpilogue* epilogue;
};

}  // namespace fused_quant::kernels
