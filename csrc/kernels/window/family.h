// Kernels whose every output pixel comes from a box of input pixels: pooling and resizing. They
// work on tiles with adjacent channels, one channel to a lane.
#pragma once

#include <cstddef>
#include <cstdint>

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
struct PixelStrides {
  int64_t depth;
  int64_t row;
  int64_t column;
};

// The outputs at one depth, in a range of rows, columns and channels.
struct WindowTile {
  const std::byte* source;
  PixelStrides source_strides;
  bool source_is_padded;  // Whether a register's worth of bytes past any pixel may be read.
  std::byte* destination;
  PixelStrides destination_strides;
  std::byte* indices;
  PixelStrides index_strides;
  int64_t first_index;  // The position of `source` within its plane.

  int64_t channels;
  Span depth;
  const Span* rows;
  int64_t row_count;
  const Span* columns;
  int64_t column_count;
  int64_t source_columns;  // How many the spans reach.
  float* scratch;          // For interpolation: source_columns pixels, and a register to spare.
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
  Function bilinear;  // For a byte destination, 256 * multiplier must be under 2^31.
};

}  // namespace fused_quant::kernels
