// The input and output transforms of exact integer Winograd convolution, F(Tile x Tile, 3 x 3).
// ops/convolution/winograd_parts.h has the weight transform and checks the bounds quoted here.
#pragma once

#include <cstdint>

#include "kernels/convert.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

template <int Tile>
struct Winograd;

// The result is 4 times the sum, modulo 2^32: exact while |sum| < 2^29.
template <>
struct Winograd<2> {
  static constexpr int kConstantGain = 2;  // What `input` makes of all ones, at position 1.

  template <class V>
  FQ_INLINE static void input(const V (&d)[4], V (&t)[4]) {
    t[0] = d[0] - d[2];
    t[1] = d[1] + d[2];
    t[2] = d[2] - d[1];
    t[3] = d[1] - d[3];
  }
  template <class V>
  FQ_INLINE static void output(const V (&m)[4], V (&y)[2]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] - m[3];
  }
  template <class V>
  FQ_INLINE static V descale(V scaled) {
    return scaled >> 2;
  }
};

// Each row of `input` has weights of total size at most 10, so two passes over bytes stay within
// 100 * 255 < 2^15. The result is 576 = 9 * 64 times the sum, modulo 2^32. Nine has an inverse
// there, which leaves 64 times the sum: exact while |sum| < 2^25.
template <>
struct Winograd<4> {
  static constexpr int kConstantGain = -6;
  static constexpr int32_t kInverseOfNine = 954437177;
  static_assert(uint32_t{kInverseOfNine} * 9U == 1);

  template <class V>
  FQ_INLINE static void input(const V (&d)[6], V (&t)[6]) {
    const V even = d[4] - d[2];
    const V odd = d[3] - d[1];
    const V far_even = d[4] - (d[2] << 2);
    const V far_odd = d[3] - (d[1] << 2);
    t[0] = ((d[0] - d[2]) << 2) + even;
    t[1] = far_even + far_odd;
    t[2] = far_even - far_odd;
    t[3] = even + (odd + odd);
    t[4] = even - (odd + odd);
    t[5] = d[5] - d[3] - (odd << 2);
  }
  template <class V>
  FQ_INLINE static void output(const V (&m)[6], V (&y)[4]) {
    const V near_sum = m[1] + m[2];
    const V near_difference = m[1] - m[2];
    const V far_sum = m[3] + m[4];
    const V far_difference = (m[3] - m[4]) << 1;
    y[0] = m[0] + near_sum + far_sum;
    y[1] = near_difference + far_difference;
    y[2] = near_sum + (far_sum << 2);
    y[3] = near_difference + ((far_difference + m[5]) << 2);
  }
  template <class V>
  FQ_INLINE static V descale(V scaled) {
    return (scaled * opaque(kInverseOfNine)) >> 6;
  }
};

// Takes unsigned bytes, and transforms them as if 128 had been subtracted from each.
template <class S, int Tile>
void winograd_input(const WinogradInputJob& shared_job) {
  using I16 = typename S::I16;
  using Transform = Winograd<Tile>;
  constexpr int kSpan = Tile + 2;
  constexpr int16_t kCentre = 128 * Transform::kConstantGain * Transform::kConstantGain;
  const WinogradInputJob job = shared_job;
  for (int64_t tile = 0; tile < job.tiles; ++tile) {
    for (int64_t c = 0; c < job.channels; c += 2 * S::kLanes) {
      const auto* row = reinterpret_cast<const uint8_t*>(job.input + job.tile_offsets[tile] + c);
      I16 across[kSpan][kSpan];
      unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
        I16 pixels[kSpan];
        unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA {
          pixels[x] = S::widen_to_words(row + x * job.pixel_stride);
        });
        Transform::input(pixels, across[y]);
        row = opaque(row + job.row_stride);
      });
      std::byte* out = job.transformed + tile * job.tile_stride + 2 * c;
      unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA {
        I16 column[kSpan];
        I16 down[kSpan];
        unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA { column[y] = across[y][x]; });
        Transform::input(column, down);
        if (x == 1) down[1] -= kCentre;
        unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
          store(out, down[y]);
          out = opaque(out + job.position_stride);
        });
      });
    }
  }
}

// Positions are in the order that winograd_input writes them: column by column.
template <class S, int Tile>
void winograd_output(const WinogradOutputJob& shared_job) {
  using I32 = typename S::I32;
  using Transform = Winograd<Tile>;
  constexpr int kSpan = Tile + 2;
  const WinogradOutputJob job = shared_job;
  int32_t* tile_sums = job.sums;
  for (int64_t tile = 0; tile < job.tiles; ++tile) {
    const TileSize size = job.sizes[tile];
    for (int64_t c = 0; c < job.channels; c += S::kLanes) {
      const std::byte* product = job.products + (tile * job.channels + c) * 4;
      I32 down[kSpan][Tile];
      unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA {
        I32 column[kSpan];
        unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
          column[y] = in_register(load<I32>(product));
          product = opaque(product + job.position_stride);
        });
        Transform::output(column, down[x]);
      });
      int32_t* sum = tile_sums + c;
      unroll<Tile>([&](int y) FQ_INLINE_LAMBDA {
        if (y >= size.rows) return;
        I32 row[kSpan];
        I32 across[Tile];
        unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA { row[x] = down[x][y]; });
        Transform::output(row, across);
        // Columns past the edge are overwritten by the next row, or fall in the buffer's slack.
        unroll<Tile>([&](int x) FQ_INLINE_LAMBDA {
          store(sum + x * job.channels, Transform::descale(across[x]));
        });
        sum += size.columns * job.channels;
      });
    }
    tile_sums += int64_t{size.rows} * size.columns * job.channels;
  }
}

}  // namespace fused_quant::kernels
