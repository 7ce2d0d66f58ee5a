// round(x * scale + offset) in front of the quantize kernel's own narrowing.
#pragma once

#include <cstdint>

#include "kernels/byte_lanes.h"
#include "kernels/convert.h"
#include "kernels/npu/family.h"

namespace fused_quant::kernels {

// float32 has over twice the digits of either narrower type, so rounding a sum or a product first
// to float32 and then to that type is the same as rounding it once.
template <class S, class Precision>
FQ_INLINE typename S::F32 rounded_to(typename S::F32 value) {
  Precision stored[S::kLanes];
  store_reals<S>(stored, value, S::kLanes);
  return load_lanes<S>(stored);
}

// For values that fit int32. It leaves the ties of rint to the narrowing.
template <class S>
FQ_INLINE typename S::F32 round_by(ascend::RoundMode mode, typename S::F32 value) {
  using F32 = typename S::F32;
  using enum ascend::RoundMode;
  if (mode == rint) return value;
  const F32 whole = convert<F32>(convert<typename S::I32>(value));
  if (mode == trunc) return whole;
  const F32 rest = value - whole;
  if (mode == floor) return rest < 0 ? whole - 1 : whole;
  if (mode == ceil) return rest > 0 ? whole + 1 : whole;
  return rest >= 0.5F ? whole + 1 : (rest <= -0.5F ? whole - 1 : whole);
}

template <class Body>
FQ_INLINE auto visit_float(DType dtype, Body&& body) {
  if (dtype == DType::float32) return body(TypeTag<float>{});
  return dtype == DType::float16 ? body(TypeTag<Float16>{}) : body(TypeTag<BFloat16>{});
}

template <class S, bool Uniform, class Precision>
void scale_to_bytes_in(const MapSettings settings, const MapRun run) {
  using F32 = typename S::F32;
  const auto input = [&](int index, int64_t start, int64_t count) FQ_INLINE_LAMBDA {
    return rounded_to<S, Precision>(
        visit_float(settings.inputs[index], [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
          return load_lanes<S>(static_cast<const T*>(run.inputs[index]) + start, count);
        }));
  };
  const F32 first_scale = splat<F32>(input(1, 0, 1)[0]);
  const F32 first_offset = splat<F32>(input(2, 0, 1)[0]);
  const ByteWriter<S> writer({.flip = 128, .zero_point = 128, .low = 0, .high = 255});
  const auto steps = [&](int64_t start, int64_t count) FQ_INLINE_LAMBDA {
    const F32 scale = Uniform ? first_scale : input(1, start, count);
    const F32 offset = Uniform ? first_offset : input(2, start, count);
    const F32 product = rounded_to<S, Precision>(input(0, start, count) * scale);
    return round_by<S>(settings.round_mode,
                       writer.bounded(rounded_to<S, Precision>(product + offset)));
  };
  auto* out = static_cast<int8_t*>(run.output);
  int64_t start = 0;
  for (; start + S::kBytes <= run.count; start += S::kBytes) {
    store(out + start, writer.narrow([&](int64_t quarter) FQ_INLINE_LAMBDA {
      return steps(start + quarter * S::kLanes, S::kLanes);
    }));
  }
  for (; start < run.count; start += S::kLanes) {
    const int64_t count = min<int64_t>(S::kLanes, run.count - start);
    const F32 last = steps(start, count);
    store_packed<S>(out + start, writer.narrow([&](int64_t) FQ_INLINE_LAMBDA { return last; }),
                    count);
  }
}

template <class S, bool Uniform>
bool scale_to_bytes(const MapSettings& settings, const MapRun& run) {
  visit_float(settings.precision, [&]<class Precision>(TypeTag<Precision>) FQ_INLINE_LAMBDA {
    scale_to_bytes_in<S, Uniform, Precision>(settings, run);
  });
  return true;
}

}  // namespace fused_quant::kernels
