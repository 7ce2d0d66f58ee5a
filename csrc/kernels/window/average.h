// The average of each window. Bytes are summed exactly, and floats in float64.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/window/traversal.h"

namespace fused_quant::kernels {

FQ_INLINE int64_t divisor_of(const WindowSettings& settings, const WindowTile& tile,
                             const Window& window) {
  return settings.divisor != 0 ? settings.divisor
                               : tile.depth.divisor * window.row.divisor * window.column.divisor;
}

// Lane-by-lane sums of registers of bytes, kept in 16 bits for as long as they fit.
template <class S>
class ByteSums {
 public:
  using I32 = typename S::I32;
  using U16 = typename S::U16;

  // Adds load(line + i * step) for i < count.
  template <class Load>
  FQ_INLINE void add(const std::byte* line, int64_t step, int64_t count, Load load_bytes) {
    while (count > 0) {
      const int64_t piece = min(count, kCapacity);
      if (pending_ + piece > kCapacity) flush();
      for (int64_t i = 0; i < piece; ++i) {
        const U16 pair = as<U16>(load_bytes(line + i * step));
        pairs_ += pair;
        odd_ += pair >> 8;
      }
      pending_ += piece;
      count -= piece;
      line += piece * step;
    }
  }

  // Moves the 16-bit sums into the totals.
  FQ_INLINE void flush() {
    // Modulo 2^16, a pair of bytes is even + 256 * odd.
    typename S::I16 words[2] = {as<typename S::I16>(pairs_ - (odd_ << 8)),
                                as<typename S::I16>(odd_)};
    S::interleave(words);
    unroll<4>([&](int64_t quarter) FQ_INLINE_LAMBDA {
      totals_[quarter] += S::widen(reinterpret_cast<const uint16_t*>(words) + quarter * S::kLanes);
    });
    pairs_ = odd_ = U16{};
    pending_ = 0;
  }

  FQ_INLINE void copy_totals(I32 (&totals)[4]) const {
    unroll<4>([&](int quarter) FQ_INLINE_LAMBDA { totals[quarter] = totals_[quarter]; });
  }

 private:
  static constexpr int64_t kCapacity = 65535 / 255;

  U16 pairs_{};
  U16 odd_{};
  int64_t pending_ = 0;
  I32 totals_[4] = {};
};

template <class S>
void average_bytes(const WindowSettings settings, const WindowTile tile) {
  const Taps taps(settings, tile);
  const ChannelWriter<S> writer(settings);
  const auto flip = splat<typename S::U8>(settings.source.flip);
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const int64_t pixels = tile.depth.count * window.row.count * window.column.count;
    const auto zero = static_cast<int32_t>(pixels * settings.source.zero_point);
    const float factor =
        settings.multiplier / static_cast<float>(divisor_of(settings, tile, window));
    // Rows that follow one another without a gap, as in a global average, are summed as one.
    const bool joined =
        window.column.count * taps.step() == tile.source_strides.row && tile.depth.count == 1;
    const int64_t length = joined ? pixels : window.column.count;
    const Span rows{0, joined ? 1 : window.row.count};
    const Window lines{rows, window.column, 0, 0, window.first};
    for_each_channel_group<S::kBytes>(
        tile.channels, [&](int64_t first, int64_t count) FQ_INLINE_LAMBDA {
          ByteSums<S> sums;
          taps.for_each_line(
              lines, first, [&](const std::byte* line, int64_t, int64_t) FQ_INLINE_LAMBDA {
                sums.add(line, taps.step(), length, [&](const std::byte* pixel) FQ_INLINE_LAMBDA {
                  return load_channels<S>(tile, pixel, count) ^ flip;
                });
              });
          sums.flush();
          typename S::I32 totals[4];
          sums.copy_totals(totals);
          writer.template write<false>(
              window.destination, first, count, [&](int64_t quarter) FQ_INLINE_LAMBDA {
                return convert<typename S::F32>(totals[quarter] - zero) * factor;
              });
        });
  });
}

template <class S>
void average_floats(const WindowSettings settings, const WindowTile tile) {
  using F32 = typename S::F32;
  using F64 = Vector<double, S::kLanes>;
  const Taps taps(settings, tile);
  for_each_window(tile, [&](const Window& window) FQ_INLINE_LAMBDA {
    const auto divisor = static_cast<float>(divisor_of(settings, tile, window));
    for_each_channel_group<S::kBytes>(
        tile.channels * int64_t{sizeof(float)},
        [&](int64_t offset, int64_t bytes) FQ_INLINE_LAMBDA {
          F64 sum{};
          taps.for_each(window, offset, [&](const std::byte* pixel) FQ_INLINE_LAMBDA {
            sum += convert<F64>(as<F32>(load_channels<S>(tile, pixel, bytes)));
          });
          store_up_to<S>(window.destination + offset, convert<F32>(sum) / divisor, bytes);
        });
  });
}

template <class S>
void average(const WindowSettings& settings, const WindowTile& tile) {
  settings.byte_source ? average_bytes<S>(settings, tile) : average_floats<S>(settings, tile);
}

}  // namespace fused_quant::kernels
