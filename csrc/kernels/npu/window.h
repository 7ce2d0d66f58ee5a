// TOSA's pooling and resizing, on the tiles of the other window operators.
#pragma once

#include <cstdint>

#include "kernels/npu/wide.h"
#include "kernels/window/maximum.h"
#include "kernels/window/traversal.h"

namespace fused_quant::kernels {

template <class S>
void integer_maximum(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? maximum_of<S, uint8_t>(settings, tile)
                       : maximum_of<S, int16_t>(settings, tile);
}

// TOSA divides by a count through a rescale with this multiplier and shift.
struct Reciprocal {
  FQ_INLINE explicit Reciprocal(int64_t divisor) : count(divisor) {
    const int bits = count == 1 ? 0 : 64 - __builtin_clzll(count - 1);
    multiplier = static_cast<int32_t>((((int64_t{1} << 30) + 1) << bits) / count);
    shift = 30 + bits;
  }

  int64_t count;
  int32_t multiplier;
  int32_t shift;
};

// The planner proves that the sums fit int32.
template <class S, class T>
void rescaled_average_of(const WindowSettings settings, const WindowTile tile) {
  using I32 = typename S::I32;
  constexpr bool kBytes = sizeof(T) == 1;
  const int32_t input_zp = kBytes ? settings.source.zero_point - 128 : 0;
  const MapSettings format{.output_zp = kBytes ? settings.destination.zero_point - 128 : 0,
                           .min = kBytes ? INT8_MIN : INT16_MIN,
                           .max = kBytes ? INT8_MAX : INT16_MAX};
  const Taps taps(settings, tile);
  Reciprocal reciprocal(1);
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const int64_t pixels = window.row.count * window.column.count;
    if (pixels != reciprocal.count) reciprocal = Reciprocal(pixels);
    const Rescaler<S> divide(format, splat<I32>(reciprocal.multiplier),
                             splat<I32>(reciprocal.shift));
    for_each_channel_group<S::kLanes>(
        tile.channels, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
          I32 sum = splat<I32>(-pixels * input_zp);
          taps.for_each(window, first * int64_t{sizeof(T)},
                        [&](const std::byte* pixel) FQ_INLINE_LAMBDA {
                          sum += load_lanes<S>(reinterpret_cast<const T*>(pixel), count);
                        });
          divide(Wide<S>::of(sum)).write(reinterpret_cast<T*>(window.destination) + first, count);
        });
  });
}

template <class S>
void rescaled_average(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? rescaled_average_of<S, int8_t>(settings, tile)
                       : rescaled_average_of<S, int16_t>(settings, tile);
}

// Weights are at most 2^11 on each axis, so one row fits int32, and for int8 so does the result.
template <class S, class T>
void integer_bilinear_of(const WindowTile tile) {
  using I32 = typename S::I32;
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const auto right_weight = static_cast<int32_t>(window.column.weight);
    const auto left_weight = static_cast<int32_t>(window.column.divisor) - right_weight;
    const auto lower_weight = static_cast<int32_t>(window.row.weight);
    const auto upper_weight = static_cast<int32_t>(window.row.divisor) - lower_weight;
    const int64_t right = (window.column.count - 1) * tile.source_strides.column;
    const int64_t down = (window.row.count - 1) * tile.source_strides.row;
    for_each_channel_group<S::kLanes>(
        tile.channels, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
          const auto at = [&](int64_t offset) FQ_INLINE_LAMBDA {
            return load_lanes<S>(reinterpret_cast<const T*>(window.first + offset) + first, count);
          };
          const I32 upper = at(0) * left_weight + at(right) * right_weight;
          const I32 lower = at(down) * left_weight + at(down + right) * right_weight;
          const auto blend = [&](auto a, auto b)
                                 FQ_INLINE_LAMBDA { return a * upper_weight + b * lower_weight; };
          if constexpr (sizeof(T) == 1) {
            store_lanes<S>(reinterpret_cast<int32_t*>(window.destination) + first,
                           blend(upper, lower), count);
          } else {
            Wide<S>::of(upper)
                .map(blend, Wide<S>::of(lower))
                .write(reinterpret_cast<int64_t*>(window.destination) + first, count);
          }
        });
  });
}

template <class S>
void integer_bilinear(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? integer_bilinear_of<S, int8_t>(tile)
                       : integer_bilinear_of<S, int16_t>(tile);
}

}  // namespace fused_quant::kernels
