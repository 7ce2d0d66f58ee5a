// Walking over a tile's outputs and over each one's inputs, and storing the results.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/byte_lanes.h"
#include "kernels/convert.h"
#include "kernels/window/family.h"

namespace fused_quant::kernels {

// One output pixel and its box of inputs.
struct Window {
  const Span& row;
  const Span& column;
  int64_t output_row;
  int64_t output_column;
  const std::byte* first;
  std::byte* destination;
};

template <class Body>
FQ_INLINE void for_each_window(const WindowTile& tile, Body body) {
  const std::byte* plane = tile.source + tile.depth.start * tile.source_strides.depth;
  for (int64_t r = 0; r < tile.row_count; ++r) {
    const Span row = tile.rows[r];
    const std::byte* line = plane + row.start * tile.source_strides.row;
    std::byte* destination = tile.destination + r * tile.destination_strides.row;
    for (int64_t c = 0; c < tile.column_count; ++c) {
      const Span column = tile.columns[c];
      body(Window{row, column, r, c, line + column.start * tile.source_strides.column,
                  destination + c * tile.destination_strides.column});
    }
  }
}

// Calls body(first, count) for groups of at most Step channels. If there are enough, the last
// group overlaps the one before, since whole registers are cheaper than partial ones.
template <int Step, class Body>
FQ_INLINE void for_each_channel_group(int64_t channels, Body body) {
  if (channels < Step) return body(0, channels);
  for (int64_t first = 0; first < channels; first += Step) body(min(first, channels - Step), Step);
}

class Taps {
 public:
  FQ_INLINE Taps(const WindowSettings& settings, const WindowTile& tile)
      : depth_(tile.depth.count),
        steps_{0, settings.dilation[0] * tile.source_strides.depth,
               settings.dilation[1] * tile.source_strides.row,
               settings.dilation[2] * tile.source_strides.column} {}

  FQ_INLINE int64_t step() const { return steps_.column; }

  // Calls body(line, depth, row) with the start of each of the window's rows.
  template <class Body>
  FQ_INLINE void for_each_line(const Window& window, int64_t offset, Body body) const {
    for (int64_t d = 0; d < depth_; ++d) {
      for (int64_t r = 0; r < window.row.count; ++r) {
        body(window.first + offset + d * steps_.depth + r * steps_.row, d, r);
      }
    }
  }

  // Calls body(pixel + offset) for each of the window's pixels.
  template <bool Unrolls = false, class Body>
  FQ_INLINE void for_each(const Window& window, int64_t offset, Body body) const {
    // The loops would take longer than a small window's few loads.
    const auto square = [&]<int Side>() FQ_INLINE_LAMBDA {
      if (depth_ != 1 || window.row.count != Side || window.column.count != Side) return false;
      unroll<Side * Side>([&](int i) FQ_INLINE_LAMBDA {
        body(window.first + offset + i / Side * steps_.row + i % Side * steps_.column);
      });
      return true;
    };
    if constexpr (Unrolls) {
      if (square.template operator()<2>() || square.template operator()<3>()) return;
    }
    for_each_line(window, offset, [&](const std::byte* line, int64_t, int64_t) FQ_INLINE_LAMBDA {
      for (int64_t c = 0; c < window.column.count; ++c) body(line + c * steps_.column);
    });
  }

 private:
  int64_t depth_;
  WindowStrides steps_;
};

// At least `bytes` bytes of a source pixel.
template <class S>
FQ_INLINE typename S::U8 load_channels(const WindowTile& tile, const std::byte* source,
                                       int64_t bytes) {
  const bool whole = bytes == S::kBytes || tile.readable_end - source >= S::kBytes;
  return whole ? load<typename S::U8>(source) : S::load_partial(source, bytes);
}

// Stores up to kBytes channels of a pixel as bytes or as floats.
template <class S>
class ChannelWriter {
 public:
  using F32 = typename S::F32;

  FQ_INLINE explicit ChannelWriter(const WindowSettings& settings)
      : bytes_(settings.byte_destination), writer_(settings.destination) {}

  // steps(i) gives channels first + i * kLanes onwards, and is not asked for any past `count`.
  template <bool Bounded, class Steps>
  FQ_INLINE void write(std::byte* pixel, int64_t first, int64_t count, Steps steps) const {
    if (bytes_) {
      const auto narrowed = writer_.narrow([&](int64_t quarter) FQ_INLINE_LAMBDA {
        if (quarter * S::kLanes >= count) return F32{};
        return Bounded ? steps(quarter) : writer_.bounded(steps(quarter));
      });
      return store_up_to<S>(pixel + first, narrowed, count);
    }
    float* destination = reinterpret_cast<float*>(pixel) + first;
    unroll<4>([&](int64_t quarter) FQ_INLINE_LAMBDA {
      const int64_t done = quarter * S::kLanes;
      if (done < count)
        store_packed<S>(destination + done, steps(quarter), min<int64_t>(S::kLanes, count - done));
    });
  }

 private:
  bool bytes_;
  ByteWriter<S> writer_;
};

}  // namespace fused_quant::kernels
