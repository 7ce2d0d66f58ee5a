// Traits for the NEON of every 64-bit Arm processor. simd/portable.h says what each operation does.
#pragma once

#include <arm_neon.h>

#include <cstdint>

#include "base/elements.h"
#include "simd/vector.h"

namespace fused_quant::simd {

struct Neon : UnmaskedRegisters<16> {
  FQ_INLINE static I32 widen(const uint8_t* source) {
    const uint8x8_t bytes = as<uint8x8_t>(vdup_n_u32(load<uint32_t>(source)));
    return as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
  }
  FQ_INLINE static I32 widen(const int8_t* source) {
    const int8x8_t bytes = as<int8x8_t>(vdup_n_u32(load<uint32_t>(source)));
    return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
  }
  FQ_INLINE static I32 widen(const uint16_t* source) {
    return as<I32>(vmovl_u16(load<uint16x4_t>(source)));
  }
  FQ_INLINE static I32 widen(const int16_t* source) { return vmovl_s16(load<int16x4_t>(source)); }
  FQ_INLINE static I16 widen_to_words(const uint8_t* source) {
    return as<I16>(vmovl_u8(load<uint8x8_t>(source)));
  }

  FQ_INLINE static F32 load_float16(const Float16* source) {
    return vcvt_f32_f16(vreinterpret_f16_u16(load<uint16x4_t>(source)));
  }
  FQ_INLINE static void store_float16(Float16* destination, F32 value) {
    store(destination, vreinterpret_u16_f16(vcvt_f16_f32(value)));
  }

  FQ_INLINE static I32 round(F32 value) { return vcvtnq_s32_f32(value); }
  FQ_INLINE static F32 multiply_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }

  FQ_INLINE static I16 narrow_to_words(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
  FQ_INLINE static U8 narrow_to_bytes(I32 a, I32 b, I32 c, I32 d, I16 offset, bool adds = true) {
    I16 low = narrow_to_words(a, b);
    I16 high = narrow_to_words(c, d);
    if (adds) {
      low = vqaddq_s16(low, offset);
      high = vqaddq_s16(high, offset);
    }
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }

  FQ_INLINE static void interleave(I16 (&rows)[2]) {
    const I16 low = vzip1q_s16(rows[0], rows[1]);
    rows[1] = vzip2q_s16(rows[0], rows[1]);
    rows[0] = low;
  }
  FQ_INLINE static void interleave(U8 (&rows)[4]) {
    const U8 ac_low = vzip1q_u8(rows[0], rows[2]);
    const U8 ac_high = vzip2q_u8(rows[0], rows[2]);
    const U8 bd_low = vzip1q_u8(rows[1], rows[3]);
    const U8 bd_high = vzip2q_u8(rows[1], rows[3]);
    rows[0] = vzip1q_u8(ac_low, bd_low);
    rows[1] = vzip2q_u8(ac_low, bd_low);
    rows[2] = vzip1q_u8(ac_high, bd_high);
    rows[3] = vzip2q_u8(ac_high, bd_high);
  }

  FQ_INLINE static I32 permute(I32 value, I32 index) {
    const I32 bytes = (index & (kLanes - 1)) * 0x04040404 + 0x03020100;
    return as<I32>(vqtbl1q_u8(as<uint8x16_t>(value), as<uint8x16_t>(bytes)));
  }
  FQ_INLINE static U8 shuffle_bytes(U8 table, U8 index) { return vqtbl1q_u8(table, index & 0x8F); }

  // An index past a quarter of the table leaves its byte as it was.
  FQ_INLINE static bool can_look_up() { return true; }
  FQ_INLINE static void look_up(const uint8_t* table, const uint8_t* source, uint8_t* destination,
                                int64_t count) {
    const uint8x16x4_t first = vld1q_u8_x4(table);
    const uint8x16x4_t second = vld1q_u8_x4(table + 64);
    const uint8x16x4_t third = vld1q_u8_x4(table + 128);
    const uint8x16x4_t fourth = vld1q_u8_x4(table + 192);
    const auto map = [&](U8 index) FQ_INLINE_LAMBDA -> U8 {
      const U8 low = vqtbx4q_u8(vqtbl4q_u8(first, index), second, index ^ 64);
      return vqtbx4q_u8(vqtbx4q_u8(low, third, index ^ 128), fourth, index ^ 192);
    };
    int64_t i = 0;
    for (; i + kBytes <= count; i += kBytes) store(destination + i, map(load<U8>(source + i)));
    store_partial(destination + i, map(load_partial(source + i, count - i)), count - i);
  }

  template <class U64>
  FQ_INLINE static U64 multiply_low_halves(U64 a, U64 b) {
    return as<U64>(vmull_u32(vmovn_u64(as<uint64x2_t>(a)), vmovn_u64(as<uint64x2_t>(b))));
  }

  FQ_INLINE static I32 dot_words(I32 sum, I32 a, I32 b) {
    const auto x = as<int16x8_t>(a);
    const auto y = as<int16x8_t>(b);
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
  }
  // Each lane of `sum`, plus that lane of `weights` times one word of `inputs`.
  template <int Lane>
  FQ_INLINE static I32 dot_by_lane(I32 sum, Vector<int16_t, 4> inputs, Vector<int16_t, 4> weights) {
    return vmlal_lane_s16(sum, weights, inputs, Lane);
  }

  // These add two products of signed bytes in 16 bits, so they WRAP if all four bytes are -128.
  // Each lane of `sum`, plus the four products of the bytes in that lane.
  FQ_INLINE static I32 dot_bytes(I32 sum, I32 a, I32 b) {
    const auto x = as<int8x16_t>(a);
    const auto y = as<int8x16_t>(b);
    return vpadalq_s16(sum,
                       vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y)));
  }
  // The same, with each lane's bytes split between two halves. It takes one instruction less.
  FQ_INLINE static I32 dot_split_bytes(I32 sum, const Vector<int8_t, 8> (&a)[2],
                                       const Vector<int8_t, 8> (&b)[2]) {
    return vpadalq_s16(sum, vmlal_s8(vmull_s8(a[0], b[0]), a[1], b[1]));
  }
};

}  // namespace fused_quant::simd
