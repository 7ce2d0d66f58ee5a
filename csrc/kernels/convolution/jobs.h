// What the convolution kernels take. Offsets and strides are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fused_quant/tensor.h"

namespace fused_quant::kernels {

constexpr int kMaxVectors = 4;  // In a panel: the output channels that one tile covers.

constexpr int kResidentSteps = 3;
constexpr int kPlanarRows = 4;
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

// sums[p] = dot(pixel p, weights). It writes whole vectors.
struct NarrowJob {
  const std::byte* input;
  int64_t pixel_stride;
  int64_t pixels;
  int64_t channels;
  uint8_t flip;
  const std::byte* weights;  // Padded with zeros to whole vectors, or repeated to fill one.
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
  int64_t channels;  // The bytes of a strip that adjoin.
  int64_t gap;       // With stride 2, the rest of the strip may lie this much further on.
  uint8_t stored_padding;
  uint8_t flip;
  const std::byte* weights;  // [row][vector][lane][column], with a fourth column of zeros.
  std::byte* out;
  int64_t out_rows;
  int64_t out_row_stride;
  int64_t out_step;
  int64_t out_end;  // Strips go on until this many bytes from `out`.
  bool streams;     // Whether the output is too large to be in cache.
  const ByteEpilogue* epilogue;
};

}  // namespace fused_quant::kernels
