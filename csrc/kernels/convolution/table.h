// The convolution kernels of one instruction set, and the jobs that they take.
// Offsets and strides are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fused_quant/tensor.h"

namespace fused_quant::kernels {

constexpr int kMaxVectors = 4;  // In a panel: the output channels that one tile covers.
constexpr int kMaxDots = 6;

constexpr int kResidentSteps = 3;
constexpr int kPlanarRows = 4;
constexpr int kLongestListStep = 8;  // For a panel of one strip. Two strips take half as many.
constexpr int64_t kLongestChunk = 512;
constexpr int kLongestTileRun = 8;
constexpr int kCrossedVectors = 2;
constexpr int kLeastCrossedRows = 4;
constexpr int kMostCrossedRows = 8;
constexpr int64_t kMaxVectorBytes = 64;
constexpr int64_t kMaxPanelChannels = kMaxVectors * kMaxVectorBytes / 4;

// Per channel, with a panel of slack. kernels/convolution/fixed_point.h has the formula.
struct FixedPoint {
  const uint32_t* multiplier;
  const uint64_t* addend[2];  // Of the even channels, and of the odd ones.
  const int32_t* shift;
  bool double_round;
};

// Turns whole sums into 8-bit results: clamp(round(sum * multiplier + addend) + zero_point).
// It works on uint8, and `flip` makes that int8. The planner proves that the float fits int32.
struct ByteEpilogue {
  const int32_t* offset;  // Added to the sum first.
  const float* multiplier;
  const float* addend;
  int16_t zero_point;
  uint8_t min;
  uint8_t max;
  uint8_t flip;
  // For FixedPointKernels, in place of the float formula. Their sums are offset by 2^31.
  const FixedPoint* fixed_point;
  int64_t first_channel;
  // Whether sum + offset stays under 2^25 and the multipliers are far from subnormal, so that
  // a sum may be up to 64 times too large if its multiplier is as much too small.
  bool has_headroom;
};

// Where the results of a run of pixels go, for the channels of one panel.
struct Destination {
  std::byte* data;
  const int64_t* offsets;  // One per pixel.
  int64_t pixels;
  int64_t channels;
};

// For each pixel p and channel c of a panel, the sum over steps s of
//   dot(input + input_offsets[p] + steps[s], weights[s][c]).
// The two tables together are the indirection: no patch is ever copied out. A GEMM kernel gives
// every channel the same inputs; a lanewise kernel gives channel c the c-th 32 bits from there.
struct TileJob {
  const std::byte* input;
  const int64_t* input_offsets;
  const int32_t* steps;
  int64_t step_count;
  const std::byte* weights;  // [step][slice][channel][DotKernels::slice]
  Destination out;
  // With an epilogue, the sums start from its offsets and end as bytes. Without one, they start
  // from zero and whole vectors of them go to out.data + p * sum_stride.
  const ByteEpilogue* epilogue;

  int64_t sum_stride;
};

// Sums in memory, which the formula has yet to be applied to. Rows hold whole vectors.
struct FinishJob {
  const void* sums;
  int64_t sum_stride;
  Destination out;
  const void* offset;  // Per channel, of the sums' type. Added to integer sums first.
  const ByteEpilogue* epilogue;
  // For results of any other kind:
  DType sum_type;  // int32, int64 or float32.
  DType out_type;
  const float* multiplier;
  const float* addend;
  const int32_t* zero_point;  // Per channel.
  int32_t min;
  int32_t max;
  bool one_channel;  // Whether one vector of each constant serves all the lanes of a row.
};

// The part of one axis that lies inside the input, with the padding on either side of it.
struct Clipped {
  int64_t before;
  int64_t inside;
  int64_t after;
};

// From stored values to those that a dot product takes.
struct Recoding {
  uint32_t flip;     // XORed with each 32 bits of the source.
  int16_t centre;    // Subtracted from bytes that are widened to words.
  uint32_t padding;  // 32 bits of the zero point, once recoded.
};

// Copies a rectangle of pixels to scratch memory, padded and recoded. It writes from left to
// right, and may write up to kMaxVectorBytes past the end of each row.
struct StageJob {
  const std::byte* source;  // The first pixel inside.
  int64_t source_row_stride;
  int64_t source_pixel_stride;
  int64_t source_bytes;  // Of each pixel.
  int64_t readable;      // How many bytes from the start of a row are known to be the tensor's.
  std::byte* destination;
  int64_t row_stride;
  int64_t pixel_stride;
  Clipped rows;
  Clipped pixels;
  Recoding recoding;
};

struct SourceLine {
  const std::byte* plane;  // Its first pixel inside, in row 0. Null for padding.
  int64_t row;             // Padding unless in [0, rows).
};

// Recodes and pads `depth` lines of up to a panel's channels, and mixes them so that each 32 bits
// hold one element of each. It writes from left to right, and up to `depth` vectors too far.
struct InterleaveJob {
  SourceLine lines[4];
  int64_t rows;
  int64_t source_row_stride;
  int64_t source_pixel_stride;
  int64_t source_bytes;  // As in StageJob, and so is `readable`.
  int64_t readable;
  Clipped pixels;
  Recoding recoding;
  uint32_t stored_padding;
  std::byte* destination;
  int64_t pixel_stride;
  int64_t repeats;  // Each with later rows, and a later destination.
  int64_t rows_per_repeat;
  int64_t repeat_stride;
};

// destination[x][y] = the `run` bytes at source + x * column_stride + y * row_stride. It reads and
// writes up to kLongestRun bytes too far.
constexpr int64_t kLongestRun = 32;
struct StackJob {
  const std::byte* source;
  int64_t columns;
  int64_t column_stride;
  int64_t rows;
  int64_t row_stride;
  int64_t run;
  std::byte* destination;
  int64_t stack_stride;
};

// For each pixel: destination[j][c] = source[index[c] + j], in units of 32 bits.
struct SpreadJob {
  const std::byte* source;
  int64_t source_stride;
  std::byte* destination;
  int64_t pixels;
  const int32_t* index;  // Ascending, for vectors * lanes channels.
  int64_t vectors;
  int64_t units;  // j is in [0, units).
};

// sums[p] = dot(pixel p, weights), for at least a vector of pixels.
struct NarrowJob {
  const std::byte* input;
  int64_t pixel_stride;
  int64_t pixels;
  int64_t channels;
  uint8_t flip;
  const std::byte* weights;  // Padded with zeros to whole vectors.
  int32_t* sums;
};

// Strips of a 3x3 depthwise convolution that share their weights. Positions are bytes from the
// start of a row, and whatever lies outside the rows or outside [0, row_end) is padding.
struct SlidingJob {
  const std::byte* input;  // The start of row 0.
  int64_t rows;
  int64_t row_stride;
  int64_t row_end;
  int64_t first_row;
  int64_t position;  // Of the first strip's left tap.
  int64_t tap_stride;
  int64_t step;      // From one strip to the next.
  int64_t channels;  // The bytes of a strip.
  uint8_t stored_padding;
  uint8_t flip;
  const std::byte* weights;  // [row][vector][lane][column], with a fourth column of zeros.
  std::byte* out;
  int64_t out_rows;
  int64_t out_row_stride;
  int64_t out_step;
  int64_t out_end;  // Strips go on until this many bytes from `out`.
  const ByteEpilogue* epilogue;
};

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

// Bytes to Winograd's domain, as words, for up to kLongestTileRun tiles that follow one another
// along a row. Rounds channels up to half vectors of bytes.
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
  const int32_t* steps;  // Of one position after another, as are the weights.
  const int32_t* step_counts;
  int64_t positions;
  int64_t tiles;
  int64_t block_rows;
  int32_t* input_terms;  // [position][tile]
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

template <class Job>
using Kernel = void (*)(const Job&);

// One kernel for each width of panel, up to `max_vectors`.
struct TileKernels {
  int max_vectors;
  int rows[kMaxVectors];
  Kernel<TileJob> run[kMaxVectors];
};

// A way to multiply and add.
struct DotKernels {
  const char* name;
  DType input;       // uint8, int8, int16 or float32.
  DType weight;      // int8, int16 or float32.
  int depth;         // Products per channel in one step.
  int slice;         // How many of their weights adjoin.
  int least_weight;  // If not 0, a lower one could wrap.
  // If not 0, pairs of products from this many steps are added in 16 bits. The number of steps
  // must be a multiple of it, and the weights must prove that nothing saturates.
  int run;
  float cycles;  // For one step of one vector.
  TileKernels gemm;
  TileKernels lanewise;
  Kernel<TileJob> planar;  // May be null.
  int planar_vectors;
  Kernel<InterleaveJob> interleave[2][kMaxVectors];  // By whether it widens, then by width.
};

struct WinogradKernels {
  Kernel<WinogradInputJob> input;
  Kernel<WinogradOutputJob> output;
  Kernel<WinogradOutputJob> output_bytes;
};

struct CrossedKernels {
  DotKernels dot;  // For the format of the weights, and the cost.
  bool (*pays)();  // Whether this processor gains by them. Null if there are none.
  void (*find_input_terms)(const CrossedJob& job, int64_t block);
  // From products to `sums` in the form of the terms, for F(2x2) and F(4x4).
  Kernel<WinogradOutputJob> transform_terms[2];
  // By the tiles in a block, and for a panel of just one vector with the most.
  Kernel<CrossedJob> multiply[kMostCrossedRows - kLeastCrossedRows + 1];
  Kernel<CrossedJob> multiply_one_vector;
};

struct SparseKernels {
  DotKernels dot;  // For the format of the weights.
  // What one entry of a list takes on this processor, or 0 if it cannot run these kernels.
  // Null if there are none.
  float (*entry_cycles)();
  Kernel<ListJob> list;
  Kernel<SparseJob> multiply[2];  // By the strips of 64 channels in a panel.
};

struct ConvolutionKernels {
  int lanes;
  float cycles_per_op;  // For a simple vector instruction.
  float cache_bytes;    // The second-level cache that such processors usually have.
  int dot_count;
  DotKernels dots[kMaxDots];
  Kernel<StageJob> stage;
  Kernel<StageJob> stage_widened;
  Kernel<StackJob> stack;
  Kernel<SpreadJob> spread;
  Kernel<NarrowJob> narrow;     // May be null.
  Kernel<SlidingJob> slide[2];  // By the stride of the rows. May be null.
  WinogradKernels winograd2;
  WinogradKernels winograd4;
  CrossedKernels crossed;
  SparseKernels sparse;
  Kernel<FinishJob> finish_bytes[kMaxVectors];
  Kernel<FinishJob> finish;
  // totals[i] += sums[i], for a whole number of vectors.
  void (*add_to_totals)(const int32_t* sums, int64_t* totals, int64_t count);
};

// The kernels that end in TOSA's rescale. Programs that do not use it link none of them.
struct FixedPointKernels {
  struct Tiles {
    // Each runs whole tiles alone, and returns the first pixel left over.
    int64_t (*run[kMaxVectors])(const TileJob&);
  };

  Tiles tiles[kMaxDots][2];  // As ConvolutionKernels::dots, for GEMM and then lanewise.
  Kernel<FinishJob> finish_bytes[kMaxVectors];
};

}  // namespace fused_quant::kernels
