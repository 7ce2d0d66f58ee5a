// The average of each window. Bytes are summed exactly, and floats in float64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/window/traversal.h"

namespace fused_quant::kernels {

FQ_INLINE int64_t divisor_of(const WindowSettings& settings, const WindowTile& tile,
                             const Window& window) {
  return settings.divisor != 0 ? settings.divisor
                               : tile.depth.divisor * window.row.divisor * window.column.divisor;
}

// Lane-by-lane 16-bit sums of registers of bytes.
template <class S>
class ShortSums {
 public:
  static constexpr int64_t kCapacity = 65535 / 255;

  FQ_INLINE void add(typename S::U8 bytes) {
    pairs_ += as<U16>(bytes);
    odd_ += as<U16>(bytes) >> 8;
  }

  FQ_INLINE void add_to(typename S::I32 (&totals)[4]) const {
    // Modulo 2^16, a pair of bytes is even + 256 * odd.
    typename S::I16 words[2] = {as<typename S::I16>(pairs_ - (odd_ << 8)),
                                as<typename S::I16>(odd_)};
    S::interleave(words);
    unroll<4>([&](int64_t quarter) FQ_INLINE_LAMBDA {
      totals[quarter] += S::widen(reinterpret_cast<const uint16_t*>(words) + quarter * S::kLanes);
    });
  }

 private:
  using U16 = typename S::U16;

  U16 pairs_{};
  U16 odd_{};
};

// Adds read(pixel + offset) for each of a window's pixels.
template <class S, class Read>
FQ_INLINE void sum_window(const Taps& taps, const Window& window, int64_t pixels, int64_t offset,
                          Read read, typename S::I32 (&totals)[4]) {
  constexpr int64_t kCapacity = ShortSums<S>::kCapacity;
  ShortSums<S> sums;
  if (pixels <= kCapacity) {
    taps.for_each(window, offset,
                  [&](const std::byte* pixel) FQ_INLINE_LAMBDA { sums.add(read(pixel)); });
    return sums.add_to(totals);
  }
  int64_t room = kCapacity;
  taps.for_each_line(window, offset, [&](const std::byte* line, int64_t, int64_t) FQ_INLINE_LAMBDA {
    for (int64_t first = 0; first < window.column.count; first += kCapacity) {
      const int64_t count = min(kCapacity, window.column.count - first);
      if (count > room) {
        sums.add_to(totals);
        sums = {};
        room = kCapacity;
      }
      for (int64_t c = first; c < first + count; ++c) sums.add(read(line + c * taps.step()));
      room -= count;
    }
  });
  sums.add_to(totals);
}

template <class S>
void average_bytes(const WindowSettings settings, const WindowTile tile) {
  using I32 = typename S::I32;
  const Taps taps(settings, tile);
  const ChannelWriter<S> writer(settings);
  const auto flip = splat<typename S::U8>(settings.source.flip);
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const int64_t pixels = tile.depth.count * window.row.count * window.column.count;
    const I32 start = splat<I32>(-pixels * settings.source.zero_point);
    const float factor =
        settings.multiplier / static_cast<float>(divisor_of(settings, tile, window));
    for_each_channel_group<S::kBytes>(
        tile.channels, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
          I32 totals[4] = {start, start, start, start};
          const auto read = [&](const std::byte* pixel) FQ_INLINE_LAMBDA {
            return load_channels<S>(tile, pixel, count) ^ flip;
          };
          sum_window<S>(taps, window, pixels, first, read, totals);
          writer.template write<false>(window.destination, first, count,
                                       [&](int64_t quarter) FQ_INLINE_LAMBDA {
                                         return convert<typename S::F32>(totals[quarter]) * factor;
                                       });
        });
  });
}

// Lane-by-lane float64 sums. In two halves, since a vector wider than a register lives in memory.
template <class S, class Lanes = std::make_integer_sequence<int, S::kLanes / 2>>
class DoubleSums;

template <class S, int... I>
class DoubleSums<S, std::integer_sequence<int, I...>> {
 public:
  using F32 = typename S::F32;

  FQ_INLINE void add(F32 values) {
    const auto wide = convert<Vector<double, S::kLanes>>(values);
    low_ += __builtin_shufflevector(wide, wide, I...);
    high_ += __builtin_shufflevector(wide, wide, (I + kHalf)...);
  }

  FQ_INLINE F32 total() const {
    using Half = Vector<float, kHalf>;
    return __builtin_shufflevector(convert<Half>(low_), convert<Half>(high_), I..., (I + kHalf)...);
  }

 private:
  static constexpr int kHalf = S::kLanes / 2;

  Vector<double, kHalf> low_{};
  Vector<double, kHalf> high_{};
};

template <class S>
void average_floats(const WindowSettings settings, const WindowTile tile) {
  using F32 = typename S::F32;

  const Taps taps(settings, tile);
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const auto divisor = static_cast<float>(divisor_of(settings, tile, window));
    for_each_channel_group<S::kBytes>(
        tile.channels * int64_t{sizeof(float)},
        [&](int64_t offset, int64_t bytes) FQ_INLINE_LAMBDA {
          DoubleSums<S> sums;
          taps.for_each(window, offset, [&](const std::byte* pixel) FQ_INLINE_LAMBDA {
            sums.add(as<F32>(load_channels<S>(tile, pixel, bytes)));
          });
          store_up_to<S>(window.destination + offset, sums.total() / divisor, bytes);
        });
  });
}

template <class S>
void average(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? average_bytes<S>(settings, tile) : average_floats<S>(settings, tile);
}

}  // namespace fused_quant::kernels
