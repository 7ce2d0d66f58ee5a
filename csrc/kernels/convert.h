// Moving one vector of values between a stored type and 32-bit lanes.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/elements.h"
#include "simd/vector.h"

namespace fused_quant::kernels {

using namespace simd;

// kLanes elements of any stored type: integers as I32, floats as F32.
template <class S, class T>
FQ_INLINE auto load_lanes(const T* source) {
  if constexpr (std::is_same_v<T, float>) {
    return load<typename S::F32>(source);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return S::load_float16(source);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return as<typename S::F32>(S::widen(reinterpret_cast<const uint16_t*>(source)) << 16);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return load<typename S::I32>(source);
  } else {
    return S::widen(source);
  }
}

// The same, reading only `count` <= kLanes elements.
template <class S, class T>
FQ_INLINE auto load_lanes(const T* source, int64_t count) {
  if (count == S::kLanes) return load_lanes<S>(source);
  const auto bytes = S::load_partial(source, count * int64_t{sizeof(T)});
  return load_lanes<S>(reinterpret_cast<const T*>(&bytes));
}

// Writes the first `count` <= kLanes elements that `packed` holds.
template <class S, class T, class V>
FQ_INLINE void store_packed(T* destination, V packed, int64_t count) {
  if (count == S::kLanes) {
    std::memcpy(static_cast<void*>(destination), &packed, S::kLanes * sizeof(T));
  } else {
    S::store_partial(destination, as<typename S::U8>(packed), count * int64_t{sizeof(T)});
  }
}

// Stores the low bits of each lane.
template <class S, class T>
FQ_INLINE void store_lanes(T* destination, typename S::I32 value, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    const auto low = value & 0xFF;
    store_packed<S>(destination, S::narrow_to_bytes(low, low, low, low, typename S::I16{}), count);
  } else if constexpr (sizeof(T) == 2) {
    const auto low = (value << 16) >> 16;
    store_packed<S>(destination, S::narrow_to_words(low, low), count);
  } else {
    store_packed<S>(destination, value, count);
  }
}

// Stores real numbers in a float type, rounding to nearest even.
template <class S, class T>
FQ_INLINE void store_reals(T* destination, typename S::F32 value, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    store_packed<S>(destination, value, count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    typename S::U8 halves{};
    S::store_float16(reinterpret_cast<Float16*>(&halves), value);
    store_packed<S>(destination, halves, count);
  } else {
    const auto bits = as<typename S::I32>(value);
    const auto rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    // NOLINTNEXTLINE(misc-redundant-expression): true unless NaN, which rounding could carry away.
    store_lanes<S>(destination, value == value ? rounded : splat<typename S::I32>(0x7FC0), count);
  }
}

// clamp(round_half_even(steps) + zero_point, low, high) for the integer type T, with no overflow
// for any float. NaN gives `low`.
template <class S, class T>
FQ_INLINE typename S::I32 round_and_clamp(typename S::F32 steps, typename S::I32 zero_point,
                                          int32_t low, int32_t high) {
  using I32 = typename S::I32;
  using F32 = typename S::F32;
  if constexpr (sizeof(T) < 4) {
    // The bounds are whole numbers under 2^17, so clamping first gives the same result.
    const F32 clamped =
        min(max(steps, convert<F32>(low - zero_point)), convert<F32>(high - zero_point));
    return S::round(clamped) + zero_point;
  } else {
    // The sum needs 34 bits. Floats from 2^23 up are whole already.
    using F64 = Vector<double, S::kLanes>;
    const I32 small = (steps > -0x1p23F) & (steps < 0x1p23F);
    const F32 whole = small ? convert<F32>(S::round(small ? steps : F32{})) : steps;
    F64 sum = __builtin_convertvector(whole, F64) + __builtin_convertvector(zero_point, F64);
    sum = sum > low ? sum : F64{} + low;
    sum = sum < high ? sum : F64{} + high;
    return __builtin_convertvector(sum, I32);
  }
}

}  // namespace fused_quant::kernels
