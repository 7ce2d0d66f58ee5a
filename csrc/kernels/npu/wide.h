// One vector of channels in 64-bit lanes, and TOSA's rescale on it.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/convert.h"
#include "kernels/npu/family.h"

namespace fused_quant::kernels {

// In two halves, since a vector wider than a register lives in memory.
template <class S, class Lanes = std::make_integer_sequence<int, S::kLanes>>
struct Wide;

template <class S, int... I>
struct Wide<S, std::integer_sequence<int, I...>> {
  using I32 = typename S::I32;
  using Half = Vector<int64_t, S::kLanes / 2>;

  Half low;
  Half high;

  FQ_INLINE static Wide of(I32 value) {
    const I32 sign = value >> 31;
    return {
        as<Half>(__builtin_shufflevector(value, sign, I / 2 + I % 2 * S::kLanes...)),
        as<Half>(__builtin_shufflevector(value, sign, (I + S::kLanes) / 2 + I % 2 * S::kLanes...))};
  }

  // `count` <= kLanes elements of any integer type.
  template <class T>
  FQ_INLINE static Wide read(const T* source, int64_t count) {
    if constexpr (sizeof(T) < 8) {
      return of(load_lanes<S>(source, count));
    } else {
      if (count == S::kLanes) return {load<Half>(source), load<Half>(source + kHalf)};
      return {
          as<Half>(S::load_partial(source, 8 * min(count, kHalf))),
          count > kHalf ? as<Half>(S::load_partial(source + kHalf, 8 * (count - kHalf))) : Half{}};
    }
  }

  FQ_INLINE I32 low_bits() const {
    return __builtin_shufflevector(as<I32>(low), as<I32>(high), 2 * I...);
  }

  // The low bits of the first `count` lanes.
  template <class T>
  FQ_INLINE void write(T* destination, int64_t count) const {
    if constexpr (sizeof(T) < 8) {
      store_lanes<S>(destination, low_bits(), count);
    } else if (count == S::kLanes) {
      store(destination, low);
      store(destination + kHalf, high);
    } else {
      S::store_partial(destination, as<typename S::U8>(low), 8 * min(count, kHalf));
      if (count > kHalf)
        S::store_partial(destination + kHalf, as<typename S::U8>(high), 8 * (count - kHalf));
    }
  }

  // function(half of this, the same half of each of the others)
  template <class Function, class... Others>
  FQ_INLINE Wide map(Function function, const Others&... others) const {
    return {function(low, others.low...), function(high, others.high...)};
  }

  FQ_INLINE Wide clamped(int64_t least, int64_t most) const {
    return map([&](Half value) FQ_INLINE_LAMBDA {
      return min(max(value, splat<Half>(least)), splat<Half>(most));
    });
  }

 private:
  static constexpr int64_t kHalf = S::kLanes / 2;
};

// Calls body(TypeTag<T>{}) for an integer type of TOSA's.
template <class Body>
FQ_INLINE auto visit_integer(DType dtype, Body&& body) {
  if (dtype == DType::int8) return body(TypeTag<int8_t>{});
  if (dtype == DType::int32) return body(TypeTag<int32_t>{});
  if (dtype == DType::int16) return body(TypeTag<int16_t>{});
  if (dtype == DType::uint8) return body(TypeTag<uint8_t>{});
  if (dtype == DType::uint16) return body(TypeTag<uint16_t>{});
  return body(TypeTag<int64_t>{});
}

// clamp(((v * multiplier + 2^(shift - 1) + nudge) >> shift) + output_zp) for v = value - input_zp.
// Double rounding with a shift over 31 has a nudge of 2^30 with v's sign. The product of 32 and 32
// bits, or of 48 and 16, is under 2^62, and the other terms are under 2^62 together.
template <class S>
class Rescaler {
 public:
  using I32 = typename S::I32;
  using Half = typename Wide<S>::Half;

  FQ_INLINE Rescaler(const MapSettings& settings, I32 multiplier, I32 shift)
      : settings_(settings),
        multiplier_(Wide<S>::of(multiplier)),
        shift_(Wide<S>::of(shift)),
        nudge_(Wide<S>::of((shift > 31) & (settings.round ? 1 << 30 : 0))) {}

  FQ_INLINE Wide<S> operator()(const Wide<S>& values) const {
    const auto scale = [&](Half value, Half multiplier, Half shift, Half nudge) FQ_INLINE_LAMBDA {
      const Half v = value - settings_.input_zp;
      const Half rounding = (splat<Half>(1) << (shift - 1)) + (v < 0 ? -nudge : nudge);
      return ((v * multiplier + rounding) >> shift) + settings_.output_zp;
    };
    return values.map(scale, multiplier_, shift_, nudge_).clamped(settings_.min, settings_.max);
  }

 private:
  const MapSettings& settings_;
  Wide<S> multiplier_;
  Wide<S> shift_;
  Wide<S> nudge_;
};

}  // namespace fused_quant::kernels
