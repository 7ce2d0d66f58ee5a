// TOSA's elementwise operators, in 32-bit lanes.
#pragma once

#include <cstdint>

#include "kernels/byte_lanes.h"
#include "kernels/npu/wide.h"

namespace fused_quant::kernels {

// Stores formula(inputs...) for a run of int8, int16 or int32. `Out` is void for the inputs' type.
template <class S, int Inputs, class Out = void, class Formula>
FQ_INLINE void map_lanes(DType dtype, const MapRun run, Formula formula) {
  const auto map = [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    auto* out = static_cast<std::conditional_t<std::is_void_v<Out>, T, Out>*>(run.output);
    for_each_piece<S::kLanes>(run.count, [&](int64_t start, int64_t count) FQ_INLINE_LAMBDA {
      const auto input = [&](int index) FQ_INLINE_LAMBDA {
        return load_lanes<S>(static_cast<const T*>(run.inputs[index]) + start, count);
      };
      if constexpr (Inputs == 1) {
        store_lanes<S>(out + start, formula(input(0)), count);
      } else {
        store_lanes<S>(out + start, formula(input(0), input(1)), count);
      }
    });
  };
  if (dtype == DType::int8) return map(TypeTag<int8_t>{});
  dtype == DType::int16 ? map(TypeTag<int16_t>{}) : map(TypeTag<int32_t>{});
}

// Negation clamps input_zp - value + output_zp. For int32 both zero points are 0, and raising
// -2^31 by one first makes it saturate.
template <class S, bool Negate>
bool clamp_run(const MapSettings& settings, const MapRun& run) {
  using I32 = typename S::I32;
  const I32 origin = splat<I32>(settings.input_zp + settings.output_zp);
  const I32 least = splat<I32>(settings.min);
  const I32 most = splat<I32>(settings.max);
  map_lanes<S, 1>(settings.inputs[0], run, [&](I32 value) FQ_INLINE_LAMBDA {
    if constexpr (Negate) value = origin - max(value, splat<I32>(-INT32_MAX));
    return min(max(value, least), most);
  });
  return true;
}

// With no shift, the low 32 bits of the product. With one, it is rounded and saturated.
template <class S>
bool multiply_run(const MapSettings& settings, const MapRun& run) {
  using I32 = typename S::I32;
  const int32_t shift = settings.shift;
  if (shift == 0) {
    map_lanes<S, 2, int32_t>(settings.inputs[0], run,
                             [](I32 a, I32 b) FQ_INLINE_LAMBDA { return a * b; });
    return true;
  }
  // Adding 2^(shift - 1) first could overflow.
  const auto rounded = [shift](auto a, auto b)
                           FQ_INLINE_LAMBDA { return (((a * b) >> (shift - 1)) + 1) >> 1; };
  map_lanes<S, 2, int32_t>(DType::int32, run, [&](I32 a, I32 b) FQ_INLINE_LAMBDA {
    return Wide<S>::of(a).map(rounded, Wide<S>::of(b)).clamped(INT32_MIN, INT32_MAX).low_bits();
  });
  return true;
}

// settings.max is the largest valid amount, which is 7, 15 or 31.
template <class S>
bool shift_right_run(const MapSettings& settings, const MapRun& run) {
  using I32 = typename S::I32;
  const int32_t round = settings.round ? 1 : 0;
  I32 all_amounts{};
  map_lanes<S, 2>(settings.inputs[0], run, [&](I32 value, I32 amount) FQ_INLINE_LAMBDA {
    all_amounts |= amount;
    // Doubling brings the last bit shifted out to bit 0, or a zero if there is none.
    return (value >> (amount & 31)) + (((value << 1) >> (amount & 31)) & round);
  });
  int32_t bits = 0;
  for (int lane = 0; lane < S::kLanes; ++lane) bits |= all_amounts[lane];
  return (bits & ~settings.max) == 0;
}

// The top 9 bits of an int16 pick two adjacent entries, and the other 7 weigh them.
template <class S>
bool interpolate_run(const MapSettings& settings, const MapRun& run) {
  using I32 = typename S::I32;
  const int16_t* middle = settings.table + 256;
  map_lanes<S, 1, int32_t>(DType::int16, run, [&](I32 value) FQ_INLINE_LAMBDA {
    const I32 index = value >> 7;
    const I32 fraction = value & 127;
    I32 pairs{};
    unroll<S::kLanes>([&](int lane)
                          FQ_INLINE_LAMBDA { pairs[lane] = load<int32_t>(middle + index[lane]); });
    return S::dot_words(I32{}, pairs, (128 - fraction) | (fraction << 16));
  });
  return true;
}

template <class S>
bool join_bytes_run(const MapSettings& /*settings*/, const MapRun& shared_run) {
  const MapRun run = shared_run;
  for_each_piece<S::kLanes>(run.count, [&](int64_t start, int64_t count) FQ_INLINE_LAMBDA {
    const auto input = [&](int index) FQ_INLINE_LAMBDA {
      return Wide<S>::read(static_cast<const int64_t*>(run.inputs[index]) + start, count);
    };
    input(0)
        .map([](auto high, auto low) FQ_INLINE_LAMBDA { return high * 256 + low; }, input(1))
        .clamped(~kInt48Max, kInt48Max)
        .write(static_cast<int64_t*>(run.output) + start, count);
  });
  return true;
}

}  // namespace fused_quant::kernels
