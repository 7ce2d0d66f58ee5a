// Bilinear interpolation. Input rows are stretched to the output's width as floats, and each
// output row blends two of those. When enlarging, most rows need the blend alone.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/window/traversal.h"

namespace fused_quant::kernels {

// A row of pixels as runs of adjacent values: one run if there are no gaps.
struct RowRuns {
  FQ_INLINE RowRuns(int64_t pixels, int64_t channels, int64_t element_bytes, int64_t pixel_stride)
      : count(pixel_stride == channels * element_bytes ? 1 : pixels),
        length(count == 1 ? pixels * channels : channels),
        stride(pixel_stride) {}

  int64_t count;
  int64_t length;
  int64_t stride;
};

template <class S>
FQ_INLINE void read_row(const WindowSettings& settings, RowRuns runs, const std::byte* source,
                        float* reals) {
  const ByteReader<S> reader(settings.source);
  for (int64_t run = 0; run < runs.count; ++run) {
    const std::byte* from = source + run * runs.stride;
    for_each_piece<S::kLanes>(runs.length, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
      store(reals + run * runs.length + first,
            settings.byte_source
                ? reader.centred(from + first, count)
                : load_lanes<S>(reinterpret_cast<const float*>(from) + first, count));
    });
  }
  // The lanes past the row are computed too, and must not overflow when they are rounded.
  store(reals + runs.count * runs.length, typename S::F32{});
}

template <class S>
FQ_INLINE void blend_rows(const ChannelWriter<S>& writer, RowRuns runs, const float* upper,
                          const float* lower, float upper_weight, float lower_weight,
                          std::byte* destination) {
  using F32 = typename S::F32;
  for (int64_t run = 0; run < runs.count; ++run) {
    for_each_piece<S::kBytes>(runs.length, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
      writer.template write<true>(
          destination + run * runs.stride, first, count, [&](int64_t quarter) FQ_INLINE_LAMBDA {
            const int64_t at = run * runs.length + first + quarter * S::kLanes;
            return load<F32>(upper + at) * upper_weight + load<F32>(lower + at) * lower_weight;
          });
    });
  }
}

// stretch(reals, stretched) interpolates along one row of pixels with `tile.channels` values each.
template <class S, class Stretch>
FQ_INLINE void interpolate(const WindowSettings& settings, const WindowTile& tile,
                           Stretch stretch) {
  const ChannelWriter<S> writer(settings);
  const RowRuns sources(tile.source_columns, tile.channels, settings.byte_source ? 1 : 4,
                        tile.source_strides.column);
  const RowRuns destinations(tile.column_count, tile.channels, settings.byte_destination ? 1 : 4,
                             tile.destination_strides.column);
  const int64_t length = tile.column_count * tile.channels;
  const int64_t pitch = interpolated_row_floats(length);
  float* reals = tile.scratch + 2 * pitch;
  // Adjacent rows differ in parity, so each parity keeps its latest.
  int64_t held[2] = {-1, -1};
  for (int64_t r = 0; r < tile.row_count; ++r) {
    const Span row = tile.rows[r];
    const int64_t last = row.start + row.count - 1;
    for (int64_t source = row.start; source <= last; ++source) {
      if (held[source & 1] == source) continue;
      held[source & 1] = source;
      float* stretched = tile.scratch + (source & 1) * pitch;
      read_row<S>(settings, sources, tile.source + source * tile.source_strides.row, reals);
      stretch(reals, stretched);
      store(stretched + length, typename S::F32{});
    }
    blend_rows<S>(writer, destinations, tile.scratch + (row.start & 1) * pitch,
                  tile.scratch + (last & 1) * pitch, (1 - row.weight) * settings.multiplier,
                  row.weight * settings.multiplier,
                  tile.destination + r * tile.destination_strides.row);
  }
}

template <class S>
void bilinear(const WindowSettings& shared_settings, const WindowTile& shared_tile) {
  using F32 = typename S::F32;
  const WindowSettings settings = shared_settings;
  const WindowTile tile = shared_tile;
  interpolate<S>(settings, tile, [&](const float* reals, float* stretched) FQ_INLINE_LAMBDA {
    for (int64_t c = 0; c < tile.column_count; ++c) {
      const Span column = tile.columns[c];
      const float* left = reals + column.start * tile.channels;
      const float* right = left + (column.count - 1) * tile.channels;
      // What spills past one pixel is written over by the next.
      for (int64_t first = 0; first < tile.channels; first += S::kLanes) {
        store(stretched + c * tile.channels + first, load<F32>(left + first) * (1 - column.weight) +
                                                         load<F32>(right + first) * column.weight);
      }
    }
  });
}

// values[positions[i]] for kLanes ascending positions.
template <class S>
FQ_INLINE typename S::F32 gather_ascending(const float* values, const int32_t* positions) {
  using I32 = typename S::I32;
  const int32_t first = positions[0];
  if (positions[S::kLanes - 1] - first < S::kLanes) {
    return as<typename S::F32>(S::permute(load<I32>(values + first), load<I32>(positions) - first));
  }
  typename S::F32 gathered{};
  unroll<S::kLanes>([&](int lane) FQ_INLINE_LAMBDA { gathered[lane] = values[positions[lane]]; });
  return gathered;
}

// The same for planes, with a column to a lane.
template <class S>
void bilinear_planes(const WindowSettings& shared_settings, const WindowTile& planes) {
  const WindowSettings settings = shared_settings;
  alignas(kCacheLine) int32_t lefts[kLongestTile];
  alignas(kCacheLine) int32_t rights[kLongestTile];
  alignas(kCacheLine) float weights[kLongestTile];
  const int64_t columns = round_up(planes.column_count, S::kLanes);
  for (int64_t c = 0; c < columns; ++c) {
    const Span& column = planes.columns[min(c, planes.column_count - 1)];
    lefts[c] = static_cast<int32_t>(column.start);
    rights[c] = static_cast<int32_t>(column.start + column.count - 1);
    weights[c] = column.weight;
  }
  WindowTile tile = planes;
  tile.channels = 1;
  for (int64_t plane = 0; plane < planes.channels; ++plane) {
    tile.source = planes.source + plane * planes.source_strides.channel;
    tile.destination = planes.destination + plane * planes.destination_strides.channel;
    interpolate<S>(settings, tile, [&](const float* reals, float* stretched) FQ_INLINE_LAMBDA {
      for (int64_t c = 0; c < columns; c += S::kLanes) {
        const auto weight = load<typename S::F32>(weights + c);
        store(stretched + c, gather_ascending<S>(reals, lefts + c) * (1 - weight) +
                                 gather_ascending<S>(reals, rights + c) * weight);
      }
    });
  }
}

}  // namespace fused_quant::kernels
