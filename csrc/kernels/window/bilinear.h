// Bilinear interpolation: two input rows are blended into floats, then two pixels of that.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/window/traversal.h"

namespace fused_quant::kernels {

// Fills the scratch. read(pixel, first, count) gives up to kLanes channels as floats.
template <class S, class Read>
FQ_INLINE void blend_rows(const WindowTile& tile, const Span& row, float multiplier,
                          int64_t element_bytes, Read read) {
  const std::byte* upper = tile.source + row.start * tile.source_strides.row;
  const int64_t to_lower = (row.count - 1) * tile.source_strides.row;
  const float upper_weight = (1 - row.weight) * multiplier;
  const float lower_weight = row.weight * multiplier;
  const bool dense = tile.source_strides.column == tile.channels * element_bytes;
  const int64_t length = dense ? tile.source_columns * tile.channels : tile.channels;
  for (int64_t run = 0; run < (dense ? 1 : tile.source_columns); ++run) {
    const std::byte* source = upper + run * tile.source_strides.column;
    for_each_piece<S::kLanes>(length, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
      store(tile.scratch + run * length + first,
            read(source, first, count) * upper_weight +
                read(source + to_lower, first, count) * lower_weight);
    });
  }
}

template <class S>
void bilinear(const WindowSettings& shared_settings, const WindowTile& shared_tile) {
  using F32 = typename S::F32;
  const WindowSettings settings = shared_settings;
  const WindowTile tile = shared_tile;
  const ByteReader<S> reader(settings.source);
  const ChannelWriter<S> writer(settings);
  for (int64_t r = 0; r < tile.row_count; ++r) {
    if (settings.byte_source) {
      blend_rows<S>(tile, tile.rows[r], settings.multiplier, 1,
                    [&](const std::byte* pixel, int64_t first, int64_t count)
                        FQ_INLINE_LAMBDA { return reader.centred(pixel + first, count); });
    } else {
      blend_rows<S>(tile, tile.rows[r], 1, sizeof(float),
                    [](const std::byte* pixel, int64_t first, int64_t count) FQ_INLINE_LAMBDA {
                      return load_lanes<S>(reinterpret_cast<const float*>(pixel) + first, count);
                    });
    }
    // Loads of the last pixel reach past it, and must not find values that overflow.
    store(tile.scratch + tile.source_columns * tile.channels, F32{});

    std::byte* line = tile.destination + r * tile.destination_strides.row;
    for (int64_t c = 0; c < tile.column_count; ++c) {
      const Span column = tile.columns[c];
      const float* left = tile.scratch + column.start * tile.channels;
      const float* right = left + (column.count - 1) * tile.channels;
      for_each_piece<S::kBytes>(tile.channels, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
        writer.template write<true>(line + c * tile.destination_strides.column, first, count,
                                    [&](int64_t quarter) FQ_INLINE_LAMBDA {
                                      const int64_t channel = first + quarter * S::kLanes;
                                      return load<F32>(left + channel) * (1 - column.weight) +
                                             load<F32>(right + channel) * column.weight;
                                    });
      });
    }
  }
}

}  // namespace fused_quant::kernels
