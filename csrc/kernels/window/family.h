// Kernels whose every output pixel comes from a box of input pixels: pooling and resizing. They
// work on tiles with adjacent channels, one channel to a lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "kernels/byte_format.h"

namespace fused_quant::kernels {

// Along one axis, the inputs of one output: start, start + dilation, and so on.
struct Span {
  int64_t start;
  int64_t count;
  int64_t divisor;  // This axis's factor in the divisor of an average.
  float weight;     // In an interpolation, that of the last input. The first has 1 - weight.
};

// In bytes.
struct WindowStrides {
  int64_t channel;
  int64_t depth;
  int64_t row;
  int64_t column;
};

// No tile has more rows or columns.
constexpr int64_t kLongestTile = 128;

// The room that interpolation needs for a row: whole cache lines, with one to spare.
FQ_INLINE constexpr int64_t interpolated_row_floats(int64_t values) {
  return round_up(values, 16) + 16;
}

// The outputs at one depth, in a range of rows, columns and channels.
struct WindowTile {
  const std::byte* source;
  WindowStrides source_strides;
  const std::byte* readable_end;  // Bytes between the pixels and past them may be read up to here.
  std::byte* destination;
  WindowStrides destination_strides;
  std::byte* indices;
  WindowStrides index_strides;
  int64_t first_index;  // The position of `source` within its plane.

  int64_t channels;
  Span depth;
  const Span* rows;
  int64_t row_count;
  const Span* columns;
  int64_t column_count;
  int64_t source_columns;  // How many the spans reach.
  float* scratch;          // For interpolation: two rows of outputs and one of inputs.
};

// What all tiles share. Values are either bytes or float32.
struct WindowSettings {
  bool byte_source;
  bool byte_destination;  // Only from a byte source. A maximum has the type of its source.
  ByteFormat source;
  ByteFormat destination;
  float multiplier;  // From the source's steps to the destination's.
  int64_t divisor;   // Of every average, or 0 for the spans' own.
  int64_t dilation[3];
  int64_t index_steps[3];  // How far each axis moves the position within a plane.
};

// An int32 holds the sum of this many bytes.
constexpr int64_t kMostSummedBytes = int64_t{1} << 23;

struct WindowKernels {
  using Function = void (*)(const WindowSettings&, const WindowTile&);

  Function maximum;
  Function maximum_with_indices;  // Positions within one window must differ by under 2^31.
  Function average;
  // For a byte destination, 256 * multiplier must be under 2^31.
  Function bilinear;
  Function bilinear_planes;  // Channels need not be adjacent, and it is fastest if columns are.
};

}  // namespace fused_quant::kernels
