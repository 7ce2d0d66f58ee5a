// TOSA's rescale for sums in registers, with one 32 x 32-bit product per lane.
//
// With u = sum + 2^31, which is unsigned, the result before its zero point is
//   (high_half(u * multiplier + addend) + (sum >= 0 and double_round)) >> shift
// The planner scales the multiplier so that the shift is at least 32 in all, and puts the rounding
// constants and the correction for 2^31 in the addend: see ops/npu/rescaling.cpp.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/convolution/table.h"
#include "simd/vector.h"

namespace fused_quant::kernels {

using namespace simd;

// The full products of the low 32 bits of each 64-bit lane.
template <class S, class U64>
FQ_INLINE U64 multiply_low_halves(U64 a, U64 b) {
  if constexpr (requires { S::multiply_low_halves(a, b); }) {
    return S::multiply_low_halves(a, b);
  } else {
    return (a & UINT32_MAX) * (b & UINT32_MAX);
  }
}

// Lane 2i takes the high half of even[i], and lane 2i + 1 that of odd[i].
template <class I32, int... Lanes>
FQ_INLINE I32 high_halves(I32 even, I32 odd, std::integer_sequence<int, Lanes...> /*lanes*/) {
  return __builtin_shufflevector(even, odd, (Lanes | 1) + Lanes % 2 * sizeof...(Lanes)...);
}

template <class S, int Rows, int Vectors>
FQ_INLINE void rescale_tile(typename S::I32 (&sums)[Rows][Vectors], const FixedPoint& constants,
                            int64_t first_channel) {
  using I32 = typename S::I32;
  using U64 = Vector<uint64_t, S::kLanes / 2>;
  const uint32_t* multiplier = constants.multiplier + first_channel;
  const int32_t* shift = constants.shift + first_channel;
  const uint64_t* addend[2] = {constants.addend[first_channel & 1] + (first_channel >> 1),
                               constants.addend[~first_channel & 1] + ((first_channel + 1) >> 1)};
  const auto product = [&](U64 value, int lane) FQ_INLINE_LAMBDA {
    return as<I32>(multiply_low_halves<S>(value, load<U64>(multiplier + lane)) +
                   load<U64>(addend[lane % 2] + lane / 2));
  };
  const auto step = splat<I32>(constants.double_round ? 1 : 0);
  unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
    const int lane = v * S::kLanes;
    unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
      const auto pairs = as<U64>(sums[r][v]);
      const I32 high = high_halves(product(pairs, lane), product(pairs >> 32, lane + 1),
                                   std::make_integer_sequence<int, S::kLanes>{});
      const I32 nudged = sums[r][v] < 0 ? high + step : high;
      sums[r][v] = in_register(nudged >> load<I32>(shift + lane));
    });
  });
}

}  // namespace fused_quant::kernels
