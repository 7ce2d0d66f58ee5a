// One output channel of a pointwise layer, with the input's channels along the lanes. A layer of
// very few outputs would leave most of a GEMM tile's lanes idle.
#pragma once

#include <cstdint>

#include "kernels/convolution/lane_sums.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

template <class S>
void multiply_narrow(const NarrowJob& shared_job) {
  using I32 = typename S::I32;
  const NarrowJob job = shared_job;
  for (int64_t pixel = 0; pixel < job.pixels; pixel += S::kLanes) {
    I32 sums[S::kLanes] = {};
    for (int64_t c = 0; c < job.channels; c += S::kBytes) {
      const auto weights = load<I32>(job.weights + c);
      const int64_t count = min<int64_t>(job.channels - c, S::kBytes);
      const std::byte* input = job.input + pixel * job.pixel_stride + c;
      unroll<S::kLanes>([&](int i) FQ_INLINE_LAMBDA {
        sums[i] = S::dot_bytes(sums[i], as<I32>(S::load_partial(input, count) ^ job.flip), weights);
        // A short last group repeats its last pixel.
        input = opaque(pixel + i + 1 < job.pixels ? input + job.pixel_stride : input);
      });
    }
    store(job.sums + pixel, add_across(sums));
  }
}

// For pixels that adjoin, and lie Shared to a vector.
template <class S, int Shared>
void multiply_adjoining(const NarrowJob& shared_job) {
  using I32 = typename S::I32;
  const NarrowJob job = shared_job;
  const auto weights = load<I32>(job.weights);
  const std::byte* input = job.input;
  int64_t left = job.pixels * job.channels;
  for (int64_t pixel = 0; pixel < job.pixels; pixel += S::kLanes) {
    I32 sums[S::kLanes / Shared];
    unroll<S::kLanes / Shared>([&](int i) FQ_INLINE_LAMBDA {
      const int64_t count = min<int64_t>(left, S::kBytes);
      sums[i] = S::dot_bytes(I32{}, as<I32>(S::load_partial(input, count) ^ job.flip), weights);
      input += count;
      left -= count;
    });
    store(job.sums + pixel, add_across(sums));
  }
}

// Null for traits that cannot run it.
template <class S, int Shared>
constexpr Kernel<NarrowJob> narrow_kernel() {
  if constexpr (S::kLanes != 16) {
    return nullptr;
  } else if constexpr (Shared == 1) {
    return multiply_narrow<S>;
  } else {
    return multiply_adjoining<S, Shared>;
  }
}

}  // namespace fused_quant::kernels
