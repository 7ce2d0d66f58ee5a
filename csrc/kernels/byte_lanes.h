// Moving whole registers of 8-bit values to and from float lanes.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/byte_format.h"
#include "simd/vector.h"

namespace fused_quant::kernels {

using namespace simd;

// The first `count` bytes, or a whole register if there are that many.
template <class S>
FQ_INLINE typename S::U8 load_up_to(const void* source, int64_t count) {
  return count >= S::kBytes ? load<typename S::U8>(source) : S::load_partial(source, count);
}

template <class S, class V>
FQ_INLINE void store_up_to(void* destination, V value, int64_t count) {
  if (count >= S::kBytes) return store(destination, value);
  // Common channel counts, for which a masked store would often straddle two cache lines.
  if (count == S::kBytes / 2) return void(std::memcpy(destination, &value, S::kBytes / 2));
  if (count == S::kBytes / 4) return void(std::memcpy(destination, &value, S::kBytes / 4));
  S::store_partial(destination, as<typename S::U8>(value), count);
}

// Calls body(start, length) over [0, count), with a constant length for all but the last piece.
template <int Step, class Body>
FQ_INLINE void for_each_piece(int64_t count, Body body) {
  int64_t start = 0;
  for (; start + Step <= count; start += Step) body(start, Step);
  if (start < count) body(start, count - start);
}

template <class S>
class ByteReader {
 public:
  using F32 = typename S::F32;

  FQ_INLINE explicit ByteReader(ByteFormat format)
      : bits_(splat<typename S::I32>(kTwoToThe23 | format.flip)),
        origin_(splat<F32>(0x1p23F + static_cast<float>(format.zero_point))),
        flip_(splat<typename S::U8>(format.flip)) {}

  // stored - zero_point for kLanes bytes. Exact, since each becomes the low bits of 2^23 + byte.
  FQ_INLINE F32 centred(const void* source) const {
    return as<F32>(S::widen(static_cast<const uint8_t*>(source)) ^ bits_) - origin_;
  }
  // The same for a whole register, as four vectors in the order that ByteWriter::narrow_all takes.
  FQ_INLINE void all_centred(const uint8_t* source, F32 (&values)[4]) const {
    if constexpr (MixesInBlocks<S>) {
      using U8 = typename S::U8;
      S::interleave_blocks(load<U8>(source) ^ flip_, U8{}, U8{}, splat<U8>(kTwoToThe23 >> 24),
                           values);
      unroll<4>([&](int i) FQ_INLINE_LAMBDA { values[i] -= origin_; });
    } else {
      unroll<4>([&](int64_t i) FQ_INLINE_LAMBDA { values[i] = centred(source + i * S::kLanes); });
    }
  }
  // The same, reading only `count` <= kLanes bytes.
  FQ_INLINE F32 centred(const void* source, int64_t count) const {
    if (count == S::kLanes) return centred(source);
    const auto bytes = S::load_partial(source, count);
    return centred(&bytes);
  }

 private:
  static constexpr int32_t kTwoToThe23 = 0x4B000000;

  typename S::I32 bits_;
  F32 origin_;
  typename S::U8 flip_;
};

template <class S>
class ByteWriter {
 public:
  using U8 = typename S::U8;
  using F32 = typename S::F32;

  FQ_INLINE explicit ByteWriter(ByteFormat format)
      : zero_point_(splat<typename S::I16>(format.zero_point)),
        low_(splat<U8>(format.low)),
        high_(splat<U8>(format.high)),
        flip_(splat<U8>(format.flip)) {}

  // Makes any float fit for narrow() without changing its result. NaN gives the lowest value.
  FQ_INLINE static F32 bounded(F32 steps) {
    return min(max(steps, splat<F32>(-256)), splat<F32>(256));
  }

  // clamp(round_half_even(steps(i)) + zero_point) for i in [0, 4). The steps must fit int32.
  template <class Steps>
  FQ_INLINE U8 narrow(Steps steps) const {
    const U8 bytes = S::narrow_to_bytes(S::round(steps(0)), S::round(steps(1)), S::round(steps(2)),
                                        S::round(steps(3)), zero_point_);
    return min(max(bytes, low_), high_) ^ flip_;
  }
  // The same, for steps in the order that ByteReader::all_centred gives.
  template <class Steps>
  FQ_INLINE U8 narrow_all(Steps steps) const {
    if constexpr (MixesInBlocks<S>) {
      const U8 bytes =
          S::narrow_blocks_to_bytes(S::round(steps(0)), S::round(steps(1)), S::round(steps(2)),
                                    S::round(steps(3)), zero_point_, true);
      return min(max(bytes, low_), high_) ^ flip_;
    } else {
      return narrow(steps);
    }
  }

 private:
  typename S::I16 zero_point_;
  U8 low_;
  U8 high_;
  U8 flip_;
};

}  // namespace fused_quant::kernels
