// Mixing bytes and narrowing to bytes are quickest within 16-byte blocks, and then one undoes the
// order of the other. In between, lane i of block b of vector v is channel 16 * b + 4 * v + i.
#pragma once

#include <cstdint>

#include "kernels/convolution/finish.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// Vector v of a panel's 32-bit constants, in that order.
template <class S, class V>
FQ_INLINE V load_in_block_order(const void* constants, int v) {
  return as<V>(
      S::load_blocks(static_cast<const std::byte*>(constants) + v * 16, {0, 64, 128, 192}));
}

// The float formula for sums in that order.
template <class S>
struct BlockConstants {
  using I32 = typename S::I32;
  using F32 = typename S::F32;

  FQ_INLINE explicit BlockConstants(const ByteEpilogue& epilogue) {
    unroll<4>([&](int v) FQ_INLINE_LAMBDA {
      offset[v] = load_in_block_order<S, I32>(epilogue.offset, v);
      multiplier[v] = load_in_block_order<S, F32>(epilogue.multiplier, v);
      addend[v] = load_in_block_order<S, F32>(epilogue.addend, v);
    });
  }

  // Simple if the epilogue is known to be plain, with a zero point of 0.
  template <bool Simple>
  FQ_INLINE typename S::U8 bytes(const I32 (&sums)[4], const ByteEpilogue& epilogue) const {
    const auto steps = [&](int v) FQ_INLINE_LAMBDA {
      return whole_steps<S>(sums[v], multiplier[v], addend[v]);
    };
    const auto narrowed = S::narrow_blocks_to_bytes(steps(0), steps(1), steps(2), steps(3),
                                                    splat<typename S::I16>(epilogue.zero_point),
                                                    !Simple && epilogue.zero_point != 0);
    return Simple || is_plain(epilogue) ? narrowed : clamp_and_flip(narrowed, epilogue);
  }

  I32 offset[4];
  F32 multiplier[4];
  F32 addend[4];
};

}  // namespace fused_quant::kernels
