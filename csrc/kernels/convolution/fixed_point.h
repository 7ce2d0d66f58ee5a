// TOSA's rescale for sums in registers, with one 32 x 32-bit product per lane.
//
// With u = sum + 2^31, which is unsigned, the result before its zero point is
//   (high_half(u * multiplier + addend) + (sum >= 0 and double_round)) >> shift
// The planner scales the multiplier so that the shift is at least 32 in all, and puts the rounding
// constants and the correction for 2^31 in the addend: see ops/npu/rescaling.cpp.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/convolution/tile.h"

namespace fused_quant::kernels {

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

// A panel's constants. The even and the odd lanes of a vector are multiplied apart.
template <class S, int Vectors>
class FixedPointScales {
 public:
  using I32 = typename S::I32;

  FQ_INLINE explicit FixedPointScales(const ByteEpilogue& epilogue)
      : step_(splat<I32>(epilogue.fixed_point->double_round ? 1 : 0)) {
    const FixedPoint& constants = *epilogue.fixed_point;
    unroll<2 * Vectors>([&](int i) FQ_INLINE_LAMBDA {
      const int64_t channel = epilogue.first_channel + i / 2 * S::kLanes + i % 2;
      multiplier_[i] = load<U64>(constants.multiplier + channel);
      addend_[i] = load<U64>(constants.addend[channel & 1] + (channel >> 1));
      if (i % 2 == 0) shift_[i / 2] = load<I32>(constants.shift + channel);
    });
  }

  FQ_INLINE I32 rescale(I32 sum, int vector) const {
    const auto product = [&](U64 value, int i) FQ_INLINE_LAMBDA {
      return as<I32>(multiply_low_halves<S>(value, multiplier_[i]) + addend_[i]);
    };
    const I32 high =
        high_halves(product(as<U64>(sum), 2 * vector), product(as<U64>(sum) >> 32, 2 * vector + 1),
                    std::make_integer_sequence<int, S::kLanes>{});
    return (sum < 0 ? high + step_ : high) >> shift_[vector];
  }

 private:
  using U64 = Vector<uint64_t, S::kLanes / 2>;

  I32 step_;
  U64 multiplier_[2 * Vectors];
  U64 addend_[2 * Vectors];
  I32 shift_[Vectors];
};

// Returns the first pixel left over. A branch on the formula inside the ordinary tiles would cost
// their multiplying loop some moves, so these are apart, and only the tallest to keep them few.
template <class Dot, bool Lanewise, int Rows, int Vectors>
int64_t run_whole_tiles(const TileJob& job) {
  using AnyScales = FixedPointScales<typename Dot::Simd, Vectors>;
  if constexpr (Lanewise && Dot::kDepth == 4) {
    if (job.step_count == kResidentSteps) return run_resident<Dot, Vectors, AnyScales>(job);
  }
  Prefetcher next_panel = next_panel_of<Dot, Lanewise, Rows, Vectors>(job);
  return run_rows<Dot, Lanewise, Rows, Vectors, true, AnyScales>(job, 0, job.out.pixels,
                                                                 next_panel);
}

}  // namespace fused_quant::kernels
