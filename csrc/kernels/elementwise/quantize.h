// Runs of any stored type to and from float32, with the arithmetic of quantized_decomposed.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/elements.h"
#include "kernels/byte_lanes.h"
#include "kernels/convert.h"
#include "kernels/elementwise/family.h"

namespace fused_quant::kernels {

// The qparams of the elements from `start` on.
template <class S>
class LaneQParams {
 public:
  FQ_INLINE explicit LaneQParams(const RunFormat& format)
      : format_(format),
        factor_(splat<typename S::F32>(*format.factors)),
        zero_point_(splat<typename S::I32>(*format.zero_points)) {}

  FQ_INLINE typename S::F32 factor(int64_t start, int64_t length) const {
    return format_.varying ? load_lanes<S>(format_.factors + start, length) : factor_;
  }
  FQ_INLINE typename S::I32 zero_point(int64_t start, int64_t length) const {
    return format_.varying ? load_lanes<S>(format_.zero_points + start, length) : zero_point_;
  }

 private:
  RunFormat format_;
  typename S::F32 factor_;
  typename S::I32 zero_point_;
};

template <class S>
void dequantize_run(const RunFormat& format, const void* source, float* reals, int64_t count) {
  using F32 = typename S::F32;
  const LaneQParams<S> qparams(format);
  visit_stored(format.dtype, [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    for_each_piece<S::kLanes>(count, [&](int64_t start, int64_t length) FQ_INLINE_LAMBDA {
      F32 value = convert<F32>(load_lanes<S>(static_cast<const T*>(source) + start, length));
      if constexpr (std::is_integral_v<T>) {
        value = (value - convert<F32>(qparams.zero_point(start, length))) *
                qparams.factor(start, length);
      }
      store_packed<S>(reals + start, value, length);
    });
  });
}

// The whole registers of a run with one scale. Returns how many elements that was.
template <class S, class T>
FQ_INLINE int64_t quantize_to_bytes(const RunFormat& format, const float* reals, T* destination,
                                    int64_t count) {
  constexpr int32_t kFlip = std::is_signed_v<T> ? 128 : 0;
  const ByteWriter<S> writer({kFlip, static_cast<uint8_t>(*format.zero_points + kFlip),
                              static_cast<uint8_t>(format.min + kFlip),
                              static_cast<uint8_t>(format.max + kFlip)});
  const float factor = *format.factors;
  int64_t start = 0;
  for (; start + S::kBytes <= count; start += S::kBytes) {
    store(destination + start, writer.narrow([&](int64_t quarter) FQ_INLINE_LAMBDA {
      return writer.bounded(load<typename S::F32>(reals + start + quarter * S::kLanes) * factor);
    }));
  }
  return start;
}

template <class S>
void quantize_run(const RunFormat& format, const float* reals, void* destination, int64_t count) {
  const LaneQParams<S> qparams(format);
  const int32_t low = format.min;
  const int32_t high = format.max;
  visit_stored(format.dtype, [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    T* out = static_cast<T*>(destination);
    int64_t done = 0;
    if constexpr (sizeof(T) == 1) {
      if (!format.varying) done = quantize_to_bytes<S>(format, reals, out, count);
    }
    for_each_piece<S::kLanes>(count - done, [&](int64_t offset, int64_t length) FQ_INLINE_LAMBDA {
      const int64_t start = done + offset;
      const auto value = load_lanes<S>(reals + start, length);
      if constexpr (std::is_integral_v<T>) {
        const auto stored = round_and_clamp<S, T>(value * qparams.factor(start, length),
                                                  qparams.zero_point(start, length), low, high);
        store_lanes<S>(out + start, stored, length);
      } else {
        store_reals<S>(out + start, value, length);
      }
    });
  });
}

}  // namespace fused_quant::kernels
