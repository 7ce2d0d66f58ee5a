// What the kernels of winograd.h and crossed.h take.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/convolution/jobs.h"

namespace fused_quant::kernels {

constexpr int kCrossedVectors = 2;
constexpr int kLeastCrossedRows = 4;
constexpr int kMostCrossedRows = 8;

// Bytes to Winograd's domain, as words, for tiles that follow one another along a row.
// Rounds channels up to half vectors of bytes.
struct WinogradInputJob {
  const std::byte* rows[6];  // The first pixel inside. Null for padding.
  int64_t pixel_stride;
  Clipped pixels;
  int64_t tiles;
  int64_t channels;
  uint8_t stored_padding;
  uint8_t flip;
  std::byte* transformed;
  const int64_t* tile_offsets;
  int64_t vector_stride;
  int64_t position_stride;
};

struct OutputTile {
  int64_t offset;   // Of its first pixel.
  int16_t pattern;  // Where the offsets of its pixels from there start, in a table of patterns.
  uint8_t rows;
  uint8_t columns;
};

// The products of every position of a box, for one panel. kernels/convolution/crossed.h has the
// terms. A step is a vector of channels, and those of a block's tiles adjoin. The kernels may
// read and write up to kMostCrossedRows tiles too many.
struct CrossedJob {
  const std::byte* input;
  int64_t block_stride;
  const int32_t* steps;  // Of one position after another, as are the weights, and then a 0.
  const int32_t* step_counts;
  int64_t positions;
  int64_t tiles;
  int64_t block_rows;
  int32_t* input_terms;  // [position][tile], found along the way unless it is null.
  int64_t term_stride;
  const std::byte* weights;
  std::byte* products;  // [position][tile][channel]
  int64_t product_stride;
};

// Products [position][tile][channel] to sums [pixel][channel] or to bytes, for the pixels that
// exist.
struct WinogradOutputJob {
  const std::byte* products;
  int64_t position_stride;
  const OutputTile* tiles;
  int64_t first_tile;
  int64_t end_tile;
  int64_t channels;  // A whole number of vectors.
  // What crossed products hold too much, once transformed: [vector][pixel][lane], where the lanes
  // are channels in the one and tiles in the other. Null for plain products.
  const int32_t* weight_terms;
  const int32_t* input_terms;
  int32_t* sums;
  // For bytes. A pattern has the offsets of all of a tile's pixels, last first. Those past the edge
  // repeat that of the first, which then overwrites them.
  Destination out;
  const ByteEpilogue* epilogue;
};

}  // namespace fused_quant::kernels
