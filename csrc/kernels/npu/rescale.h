// Rescaling tensors and convolutions' sums, for every type, multiplier and shift.
//
// Kernels take copies of their arguments, which stores of bytes could otherwise seem to change.
#pragma once

#include <cstdint>

#include "kernels/byte_lanes.h"
#include "kernels/npu/wide.h"

namespace fused_quant::kernels {

template <class S>
FQ_INLINE void write_wide(DType dtype, void* data, int64_t start, int64_t count,
                          const Wide<S>& values) {
  visit_integer(dtype, [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    values.write(static_cast<T*>(data) + start, count);
  });
}

template <class S>
bool rescale_run(const MapSettings& shared_settings, const MapRun& shared_run) {
  using I32 = typename S::I32;
  const MapSettings settings = shared_settings;
  const MapRun run = shared_run;
  const auto rescale_with = [&](auto rescaler_at) FQ_INLINE_LAMBDA {
    for_each_piece<S::kLanes>(run.count, [&](int64_t start, int64_t count) FQ_INLINE_LAMBDA {
      const auto values =
          visit_integer(settings.inputs[0], [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
            const auto wide = Wide<S>::read(static_cast<const T*>(run.inputs[0]) + start, count);
            return sizeof(T) == 8 ? wide.clamped(~kInt48Max, kInt48Max) : wide;
          });
      write_wide(settings.output, run.output, start, count, rescaler_at(start, count)(values));
    });
  };
  if (run.inputs[1] == nullptr) {
    const Rescaler<S> uniform(settings, splat<I32>(settings.multiplier),
                              splat<I32>(settings.shift));
    rescale_with([&](int64_t, int64_t) FQ_INLINE_LAMBDA { return uniform; });
    return true;
  }
  rescale_with([&](int64_t start, int64_t count) FQ_INLINE_LAMBDA {
    // Lanes past the end load as 0, which is no valid shift.
    const I32 shift = load_lanes<S>(static_cast<const int32_t*>(run.inputs[2]) + start, count);
    return Rescaler<S>(settings,
                       load_lanes<S>(static_cast<const int32_t*>(run.inputs[1]) + start, count),
                       max(shift, splat<I32>(1)));
  });
  return true;
}

// sum + offset for one vector of channels. The planner has proved that int32 sums need no limit.
template <class S>
FQ_INLINE Wide<S> load_total(const FinishJob& job, int64_t pixel, int64_t channel, int64_t limit) {
  const void* row = static_cast<const std::byte*>(job.sums) + pixel * job.sum_stride;
  if (job.sum_type == DType::int32) {
    return Wide<S>::of(load_lanes<S>(static_cast<const int32_t*>(row) + channel) +
                       load_lanes<S>(static_cast<const int32_t*>(job.offset) + channel));
  }
  const auto offset = Wide<S>::read(static_cast<const int64_t*>(job.offset) + channel, S::kLanes);
  return Wide<S>::read(static_cast<const int64_t*>(row) + channel, S::kLanes)
      .map([](auto a, auto b) FQ_INLINE_LAMBDA { return a + b; }, offset)
      .clamped(~limit, limit);
}

template <class S>
void finish_sums(const SumSettings& shared_settings, const FinishJob& shared_job) {
  const SumSettings settings = shared_settings;
  const FinishJob job = shared_job;
  for_each_piece<S::kLanes>(job.out.channels, [&](int64_t channel, int64_t count) FQ_INLINE_LAMBDA {
    const auto finish_with = [&](const auto& function) FQ_INLINE_LAMBDA {
      for (int64_t pixel = 0; pixel < job.out.pixels; ++pixel) {
        write_wide(job.out_type, job.out.data + job.out.offsets[pixel], channel, count,
                   function(load_total<S>(job, pixel, channel, settings.limit)));
      }
    };
    if (settings.multiplier == nullptr) {
      return finish_with([](const Wide<S>& total) FQ_INLINE_LAMBDA { return total; });
    }
    finish_with(Rescaler<S>(settings.rescale, load_lanes<S>(settings.multiplier + channel),
                            load_lanes<S>(settings.shift + channel)));
  });
}

}  // namespace fused_quant::kernels
