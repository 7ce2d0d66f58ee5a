// The maximum of each window. As in ATen, the first of equal values wins, and so does any NaN.
//
// Kernels take copies of their arguments, which stores of bytes could otherwise seem to change.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/window/traversal.h"

namespace fused_quant::kernels {

template <class V>
FQ_INLINE auto beats(V value, V best) {
  // NOLINTNEXTLINE(misc-redundant-expression): true for NaN.
  return (value > best) | (value != value);
}

// T is uint8_t, int16_t or float.
template <class S, class T>
void maximum_of(const WindowSettings settings, const WindowTile tile) {
  using V = Vector<T, S::kBytes / sizeof(T)>;
  const Taps taps(settings, tile);
  const auto flip = splat<typename S::U8>(settings.source.flip);
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    for_each_channel_group<S::kBytes>(
        tile.channels * int64_t{sizeof(T)}, [&](int64_t offset, int64_t bytes) FQ_INLINE_LAMBDA {
          V best = splat<V>(sizeof(T) == 2 ? INT16_MIN : 0);
          if constexpr (sizeof(T) == 4) best -= __builtin_inff();
          taps.for_each<sizeof(T) == 1>(
              window, offset, [&](const std::byte* pixel) FQ_INLINE_LAMBDA {
                const V value = as<V>(load_channels<S>(tile, pixel, bytes) ^ flip);
                if constexpr (sizeof(T) < 4) {
                  best = max(best, value);
                } else {
                  best = beats(value, best) ? value : best;
                }
              });
          store_up_to<S>(window.destination + offset, as<typename S::U8>(best) ^ flip, bytes);
        });
  });
}

template <class S>
void maximum(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? maximum_of<S, uint8_t>(settings, tile)
                       : maximum_of<S, float>(settings, tile);
}

// Stores base + offsets[i] for i < count <= kLanes.
template <class S>
FQ_INLINE void store_indices(int64_t* destination, int64_t base, typename S::I32 offsets,
                             int64_t count) {
  const auto indices = convert<Vector<int64_t, S::kLanes>>(offsets) + base;
  if (count == S::kLanes) return store(destination, indices);
  for (int64_t i = 0; i < count; ++i) destination[i] = indices[i];
}

template <class S, class T>
void maximum_with_indices_of(const WindowSettings settings, const WindowTile tile) {
  using I32 = typename S::I32;
  const Taps taps(settings, tile);
  const auto& [depth_step, row_step, column_step] = settings.index_steps;
  const int64_t first_index = tile.first_index + tile.depth.start * depth_step;
  const int64_t tap_steps[3] = {depth_step * settings.dilation[0], row_step * settings.dilation[1],
                                column_step * settings.dilation[2]};
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const int64_t base =
        first_index + window.row.start * settings.index_steps[1] + window.column.start;
    auto* indices =
        reinterpret_cast<int64_t*>(tile.indices + window.output_row * tile.index_strides.row +
                                   window.output_column * tile.index_strides.column);
    for_each_channel_group<S::kLanes>(tile.channels, [&](int64_t first,
                                                         int64_t count) FQ_INLINE_LAMBDA {
      decltype(load_lanes<S>(static_cast<const T*>(nullptr))) best{};
      if constexpr (sizeof(T) > 1) best -= __builtin_inff();
      I32 best_offset{};
      const auto scan = [&](const std::byte* line, int64_t depth, int64_t row) FQ_INLINE_LAMBDA {
        for (int64_t c = 0; c < window.column.count; ++c) {
          auto value = load_lanes<S>(reinterpret_cast<const T*>(line + c * taps.step()), count);
          if constexpr (sizeof(T) == 1) value ^= settings.source.flip;
          const I32 wins = beats(value, best);
          best = wins ? value : best;
          const int64_t offset = depth * tap_steps[0] + row * tap_steps[1] + c * tap_steps[2];
          best_offset = wins ? splat<I32>(offset) : best_offset;
        }
      };
      taps.for_each_line(window, first * int64_t{sizeof(T)}, scan);
      T* destination = reinterpret_cast<T*>(window.destination) + first;
      if constexpr (sizeof(T) == 1) {
        store_lanes<S>(destination, best ^ settings.source.flip, count);
      } else {
        store_packed<S>(destination, best, count);
      }
      store_indices<S>(indices + first, base, best_offset, count);
    });
  });
}

template <class S>
void maximum_with_indices(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? maximum_with_indices_of<S, uint8_t>(settings, tile)
                       : maximum_with_indices_of<S, float>(settings, tile);
}

}  // namespace fused_quant::kernels
