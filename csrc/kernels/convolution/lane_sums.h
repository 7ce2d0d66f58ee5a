// Adding up the lanes of several vectors at once, for registers of four 16-byte blocks.
#pragma once

#include <utility>

#include "kernels/convert.h"

namespace fused_quant::kernels {

using SixteenLanes = std::make_integer_sequence<int, 16>;

// The even or the odd lanes of a, and then of b, within each block.
template <int Odd, class V, int... Lanes>
FQ_INLINE V alternate_lanes(V a, V b, std::integer_sequence<int, Lanes...> /*lanes*/) {
  // GCC finds the quick instruction for this only among those for floats.
  using Floats = Vector<float, 16>;
  return as<V>(__builtin_shufflevector(
      as<Floats>(a), as<Floats>(b), Lanes / 4 * 4 + Lanes % 2 * 2 + Odd + Lanes / 2 % 2 * 16 ...));
}

// The even or the odd blocks of a, and then of b.
template <int Odd, class V, int... Lanes>
FQ_INLINE V alternate_blocks(V a, V b, std::integer_sequence<int, Lanes...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (Lanes / 4 * 2 + Odd) * 4 + Lanes % 4 ...);
}

template <class V>
FQ_INLINE V add_adjacent_lanes(V a, V b) {
  return alternate_lanes<0>(a, b, SixteenLanes{}) + alternate_lanes<1>(a, b, SixteenLanes{});
}

template <class V>
FQ_INLINE V add_adjacent_blocks(V a, V b) {
  return alternate_blocks<0>(a, b, SixteenLanes{}) + alternate_blocks<1>(a, b, SixteenLanes{});
}

// Each vector has 16 / Count equal parts. Lane i of the result is the sum of part i of them all.
template <class V, int Count>
FQ_INLINE V add_across(const V (&vectors)[Count]) {
  const auto four = [&](int i) FQ_INLINE_LAMBDA {
    return add_adjacent_lanes(add_adjacent_lanes(vectors[i], vectors[i + 1]),
                              add_adjacent_lanes(vectors[i + 2], vectors[i + 3]));
  };
  if constexpr (Count == 4) {
    return __builtin_shufflevector(four(0), V{}, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11,
                                   15);
  } else if constexpr (Count == 8) {
    return __builtin_shufflevector(add_adjacent_blocks(four(0), four(4)), V{}, 0, 4, 1, 5, 2, 6, 3,
                                   7, 8, 12, 9, 13, 10, 14, 11, 15);
  } else {
    return add_adjacent_blocks(add_adjacent_blocks(four(0), four(4)),
                               add_adjacent_blocks(four(8), four(12)));
  }
}

}  // namespace fused_quant::kernels
