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
  const float* multiplier;
  const float* addend;
  int16_t zero_point;
  uint8_t min;
  uint8_t max;
  uint8_t flip;
  // For FixedPointKernels, in place of the float formula. Their sums are offset by 2^31.
  const FixedPoint* fixed_point;
  int64_t first_channel;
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
  // With an epilogue, the sums start from `initial` and end as bytes. Without one, they start
  // from zero and whole vectors of them go to out.data + p * sum_stride.
  const ByteEpilogue* epilogue;
  const int32_t* initial;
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

// Bytes to Winograd's domain, as words [position][tile][channel]. Rounds channels up to vectors.
struct WinogradInputJob {
  const std::byte* input;
  const int64_t* tile_offsets;
  int64_t tiles;
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t channels;
  std::byte* transformed;
  int64_t tile_stride;
  int64_t position_stride;
};

struct TileSize {
  uint8_t rows;
  uint8_t columns;
};

// Products [position][tile][channel] to sums [pixel][channel], for the pixels that exist.
struct WinogradOutputJob {
  const std::byte* products;
  int64_t position_stride;
  const TileSize* sizes;
  int64_t tiles;
  int64_t channels;  // A whole number of vectors.
  int32_t* sums;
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
};

struct ConvolutionKernels {
  int lanes;
  float cycles_per_op;  // For a simple vector instruction.
  float cache_bytes;    // The second-level cache that such processors usually have.
  int dot_count;
  DotKernels dots[kMaxDots];
  Kernel<StageJob> stage;
  Kernel<StageJob> stage_widened;
  Kernel<SpreadJob> spread;
  WinogradKernels winograd2;
  WinogradKernels winograd4;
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
