// The input and output transforms of exact integer Winograd convolution, F(Tile x Tile, 3 x 3).
// ops/convolution/winograd_parts.h has the weight transform and checks the bounds quoted here.
#pragma once

#include <cstdint>

#include "kernels/convert.h"
#include "kernels/convolution/finish.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

template <int Tile>
struct Winograd;

// The result is 4 times the sum, modulo 2^32: exact while |sum| < 2^29.
template <>
struct Winograd<2> {
  static constexpr int kConstantGain = 2;  // What `input` makes of all ones, at position 1.
  static constexpr int kGain = 4;
  static constexpr int kGainShift = 2;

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
  FQ_INLINE static V without_odd_gain(V scaled) {
    return scaled;
  }
};

// Each row of `input` has weights of total size at most 10, so two passes over bytes stay within
// 100 * 255 < 2^15. The result is 576 = 9 * 64 times the sum, modulo 2^32. Nine has an inverse
// there, which leaves 64 times the sum: exact while |sum| < 2^25.
template <>
struct Winograd<4> {
  static constexpr int kConstantGain = -6;
  static constexpr int kGain = 576;
  static constexpr int kGainShift = 6;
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
  FQ_INLINE static V without_odd_gain(V scaled) {
    return scaled * opaque(kInverseOfNine);
  }
};

// Walks along the rows of a run of tiles, for one vector of channels.
template <class S, int Tile>
class ColumnReader {
 public:
  using I16 = typename S::I16;
  static constexpr int kSpan = Tile + 2;

  // `outside` is a vector of the stored padding.
  FQ_INLINE ColumnReader(const WinogradInputJob& job, int64_t channel, const void* outside)
      : job_(job), pixel_(-job.pixels.before) {
    unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
      const bool inside = job.rows[y] != nullptr;
      sources_[y] = static_cast<const uint8_t*>(inside ? job.rows[y] + channel : outside);
      strides_[y] = inside ? job.pixel_stride : 0;
    });
  }

  FQ_INLINE void transform_next(I16 (&column)[kSpan]) {
    if (static_cast<uint64_t>(pixel_++) < static_cast<uint64_t>(job_.pixels.inside)) [[likely]] {
      I16 pixels[kSpan];
      unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
        pixels[y] = S::widen_to_words(sources_[y]);
        sources_[y] += strides_[y];
      });
      if (job_.flip != 0) [[unlikely]] {
        unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA { pixels[y] ^= int16_t{job_.flip}; });
      }
      Winograd<Tile>::input(pixels, column);
    } else {
      const int padding = (job_.stored_padding ^ job_.flip) * Winograd<Tile>::kConstantGain;
      unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA { column[y] = splat<I16>(y == 1 ? padding : 0); });
    }
  }

 private:
  const WinogradInputJob& job_;
  int64_t pixel_;
  const uint8_t* sources_[kSpan];
  int64_t strides_[kSpan];
};

// Transforms unsigned bytes as if 128 had been subtracted from each. Neighbouring tiles share two
// columns, so each column of the run is transformed once, and then each tile's rows.
template <class S, int Tile>
void winograd_input(const WinogradInputJob& shared_job) {
  using I16 = typename S::I16;
  using Transform = Winograd<Tile>;
  constexpr int kSpan = Tile + 2;
  constexpr int16_t kCentre = 128 * Transform::kConstantGain * Transform::kConstantGain;
  const WinogradInputJob job = shared_job;
  const auto outside = splat<typename S::U8>(job.stored_padding);
  std::byte* vector = job.transformed;
  for (int64_t c = 0; c < job.channels; c += 2 * S::kLanes, vector += job.vector_stride) {
    ColumnReader<S, Tile> reader(job, c, &outside);
    I16 columns[kSpan][kSpan];
    unroll<2>([&](int x) FQ_INLINE_LAMBDA { reader.transform_next(columns[x]); });
    for (int64_t tile = 0; tile < job.tiles; ++tile) {
      unroll<Tile>([&](int x) FQ_INLINE_LAMBDA { reader.transform_next(columns[x + 2]); });
      std::byte* const first = vector + job.tile_offsets[tile];
      unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
        I16 row[kSpan];
        I16 across[kSpan];
        unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA { row[x] = columns[x][y]; });
        Transform::input(row, across);
        if (y == 1) across[1] -= kCentre;
        std::byte* out = opaque(first + y * job.position_stride);
        unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA {
          store(out, across[x]);
          out = opaque(out + kSpan * job.position_stride);
        });
        unroll<2>([&](int x) FQ_INLINE_LAMBDA { columns[x][y] = row[Tile + x]; });
      });
    }
  }
}

// kGain times the sums of one tile plus `offset`, row by row, for one vector of channels. Positions
// are in the order that winograd_input writes them: column by column.
template <class S, int Tile>
FQ_INLINE void transform_products(const WinogradOutputJob& job, int64_t tile, int64_t channel,
                                  typename S::I32 offset, typename S::I32 (&sums)[Tile * Tile]) {
  using I32 = typename S::I32;
  using Transform = Winograd<Tile>;
  constexpr int kSpan = Tile + 2;
  const std::byte* product = job.products + (tile * job.channels + channel) * 4;
  I32 down[kSpan][Tile];
  unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA {
    I32 column[kSpan];
    unroll<kSpan>([&](int y) FQ_INLINE_LAMBDA {
      column[y] = in_register(load<I32>(product));
      product = opaque(product + job.position_stride);
    });
    // This position reaches every output once.
    if (x == 1) column[1] += offset * Transform::kGain;
    Transform::output(column, down[x]);
  });
  unroll<Tile>([&](int y) FQ_INLINE_LAMBDA {
    I32 row[kSpan];
    I32 across[Tile];
    unroll<kSpan>([&](int x) FQ_INLINE_LAMBDA { row[x] = down[x][y]; });
    Transform::output(row, across);
    unroll<Tile>([&](int x) FQ_INLINE_LAMBDA { sums[y * Tile + x] = across[x]; });
  });
  if (job.weight_terms == nullptr) return;
  const int32_t* of_weights = opaque(job.weight_terms + channel * Tile * Tile);
  const int32_t* of_input =
      opaque(job.input_terms + (tile & -S::kLanes) * Tile * Tile + (tile & (S::kLanes - 1)));
  unroll<Tile * Tile>([&](int i) FQ_INLINE_LAMBDA {
    sums[i] =
        in_register(sums[i] - load<I32>(of_weights + i * S::kLanes)) - of_input[i * S::kLanes];
  });
}

template <class S, int Tile>
void winograd_terms(const WinogradOutputJob& job) {
  for (int64_t c = 0; c < job.channels; c += S::kLanes) {
    typename S::I32 sums[Tile * Tile];
    transform_products<S, Tile>(job, 0, c, typename S::I32{}, sums);
    std::memcpy(job.sums + c * Tile * Tile, sums, sizeof(sums));
  }
}

template <class S, int Tile>
void winograd_output(const WinogradOutputJob& shared_job) {
  using Transform = Winograd<Tile>;
  const WinogradOutputJob job = shared_job;
  int32_t* tile_sums = job.sums;
  for (int64_t tile = job.first_tile; tile < job.end_tile; ++tile) {
    const int64_t row_sums = job.tiles[tile].columns * job.channels;
    for (int64_t c = 0; c < job.channels; c += S::kLanes) {
      typename S::I32 sums[Tile * Tile];
      transform_products<S, Tile>(job, tile, c, typename S::I32{}, sums);
      // Pixels past the edge are overwritten by later ones, or fall in the buffer's slack.
      unroll<Tile * Tile>([&](int i) FQ_INLINE_LAMBDA {
        store(tile_sums + i / Tile * row_sums + i % Tile * job.channels + c,
              Transform::without_odd_gain(sums[i]) >> Transform::kGainShift);
      });
    }
    tile_sums += job.tiles[tile].rows * row_sums;
  }
}

template <class S, int Tile>
void winograd_output_bytes(const WinogradOutputJob& shared_job) {
  using I32 = typename S::I32;
  using Transform = Winograd<Tile>;
  constexpr int kPixels = Tile * Tile;
  const WinogradOutputJob job = shared_job;
  const ByteEpilogue whole_panel = *job.epilogue;
  for (int64_t tile = job.first_tile; tile < job.end_tile; ++tile) {
    for (int64_t c = 0; c < job.channels; c += S::kLanes) {
      const ByteEpilogue epilogue = from_channel(whole_panel, c);
      const auto offset = load<I32>(epilogue.offset);
      I32 sums[kPixels];
      transform_products<S, Tile>(job, tile, c, epilogue.has_headroom ? offset : I32{}, sums);
      I32 reversed[kPixels][1];
      unroll<kPixels>([&](int i) FQ_INLINE_LAMBDA {
        reversed[i][0] = Transform::without_odd_gain(sums[kPixels - 1 - i]);
      });
      // A power of two moves from the sums to the multiplier without changing any rounding.
      Scales<S, 1> scales(epilogue);
      if (epilogue.has_headroom) {
        scales.multiplier[0] *= 1.0F / (1 << Transform::kGainShift);
      } else {
        unroll<kPixels>([&](int i) FQ_INLINE_LAMBDA {
          reversed[i][0] = (reversed[i][0] >> Transform::kGainShift) + offset;
        });
      }
      const Destination out{job.out.data + job.tiles[tile].offset + c, job.out.offsets, kPixels,
                            min<int64_t>(job.out.channels - c, S::kLanes)};
      store_bytes<S>(reversed, scales, epilogue, out, job.tiles[tile].pattern);
    }
  }
}

}  // namespace fused_quant::kernels
