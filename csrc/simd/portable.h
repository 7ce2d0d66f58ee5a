// Traits in plain C++, which run anywhere. They define what every other set of traits must do.
#pragma once

#include <cstdint>

#include "base/elements.h"
#include "simd/vector.h"

namespace fused_quant::simd {

// UnmaskedRegisters supplies the vector types and:
//   load_partial(source, bytes)              reads only `bytes` <= kBytes, and zeroes the rest
//   store_partial(destination, value, bytes) writes only `bytes` <= kBytes
//
// Traits wider than 16 bytes add, for one offset per 16-byte block:
//   load_blocks(source, offsets), store_blocks(destination, offsets, value)
// These are optional, since plain C++ does better without them:
//   shuffle_bytes(table, index)    byte i becomes table[index[i] mod 16] within its own 16-byte
//                                  block, or 0 for an index from 128 up
//   can_look_up(), look_up(table, source, destination, count)    maps bytes through 256 entries
//   multiply_low_halves(a, b)      the unsigned products of the low 32 bits of 64-bit lanes
// simd/avx512_vnni.h has some more, for kernels that only it runs.
struct Portable : UnmaskedRegisters<16> {
  // Loads kLanes 8- or 16-bit integers.
  template <class T>
  FQ_INLINE static I32 widen(const T* source) {
    return convert<I32>(load<Vector<T, kLanes>>(source));
  }
  // Loads 2 * kLanes bytes.
  FQ_INLINE static I16 widen_to_words(const uint8_t* source) {
    return convert<I16>(load<Vector<uint8_t, 2 * kLanes>>(source));
  }

  FQ_INLINE static F32 load_float16(const Float16* source) {
    F32 value;
    for (int i = 0; i < kLanes; ++i) value[i] = element_as<float, Float16>(source, i);
    return value;
  }
  FQ_INLINE static void store_float16(Float16* destination, F32 value) {
    for (int i = 0; i < kLanes; ++i) store(destination + i, Float16::from(value[i]));
  }

  // To the nearest integer, ties to even. For values that fit.
  FQ_INLINE static I32 round(F32 value) {
    // From 2^23 up every float is whole, so adding that and taking it away again rounds.
    const F32 size = value < 0 ? -value : value;
    const F32 whole = size < 0x1p23F ? (size + 0x1p23F) - 0x1p23F : size;
    return convert<I32>(value < 0 ? -whole : whole);
  }

  // a * b + c, rounded once. Float convolution, which may round twice, avoids a slow one.
  static constexpr bool kSlowMultiplyAdd = true;
  FQ_INLINE static F32 multiply_add(F32 a, F32 b, F32 c) {
    using F64 = Vector<double, 2>;
    using I64 = Vector<int64_t, 2>;
    // The product is exact in float64. An inexact sum is moved to whichever neighbour is odd,
    // which no tie of float32 is, so that rounding it again does no harm.
    const auto pair = [&](int i) FQ_INLINE_LAMBDA {
      const F64 product = F64{a[i], a[i + 1]} * F64{b[i], b[i + 1]};
      const F64 addend = {c[i], c[i + 1]};
      const F64 sum = product + addend;
      const F64 added = sum - product;
      const F64 outward = ((product - (sum - added)) + (addend - added)) * sum;
      const I64 too_far = outward < 0;
      return as<F64>((as<I64>(sum) + too_far) | ((too_far | (outward > 0)) & 1));
    };
    return convert<F32>(__builtin_shufflevector(pair(0), pair(2), 0, 1, 2, 3));
  }

  // The lanes of a, then of b, saturated to int16.
  FQ_INLINE static I16 narrow_to_words(I32 a, I32 b) {
    const auto saturate = [](I32 value) FQ_INLINE_LAMBDA {
      return convert<Vector<int16_t, kLanes>>(
          min(max(value, splat<I32>(-32768)), splat<I32>(32767)));
    };
    return __builtin_shufflevector(saturate(a), saturate(b), 0, 1, 2, 3, 4, 5, 6, 7);
  }
  // The lanes of a, b, c and d, plus `offset` in [0, 255], saturated to uint8. A caller that
  // knows the offset to be 0 may say so, to save the additions.
  FQ_INLINE static U8 narrow_to_bytes(I32 a, I32 b, I32 c, I32 d, I16 offset,
                                      bool /*adds*/ = true) {
    const auto saturate = [&](I16 value) FQ_INLINE_LAMBDA {
      return convert<Vector<uint8_t, 2 * kLanes>>(min(max(value, -offset), 255 - offset) + offset);
    };
    return __builtin_shufflevector(saturate(narrow_to_words(a, b)), saturate(narrow_to_words(c, d)),
                                   0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  }

  // In place: a0 a1 .., b0 b1 .. become a0 b0 a1 b1 .., running on through both vectors.
  template <class V, int Count>
  FQ_INLINE static void interleave(V (&rows)[Count]) {
    constexpr int kLength = sizeof(V) / sizeof(rows[0][0]);
    V mixed[Count];
    for (int i = 0; i < Count * kLength; ++i) {
      mixed[i / kLength][i % kLength] = rows[i % Count][i / Count];
    }
    for (int i = 0; i < Count; ++i) rows[i] = mixed[i];
  }

  // Lane i becomes value[index[i] mod kLanes].
  FQ_INLINE static I32 permute(I32 value, I32 index) {
    I32 result;
    for (int i = 0; i < kLanes; ++i) result[i] = value[index[i] & (kLanes - 1)];
    return result;
  }

  // Each lane of `sum`, plus the two products of the words in that lane. Wraps.
  FQ_INLINE static I32 dot_words(I32 sum, I32 a, I32 b) {
    return sum + ((a << 16) >> 16) * ((b << 16) >> 16) + (a >> 16) * (b >> 16);
  }
};

}  // namespace fused_quant::simd
