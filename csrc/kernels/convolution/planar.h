// The GEMM tile with its roles swapped, for pointwise layers on planes: vectors run along the
// pixels and a tile's rows are output channels. So in the TileJob, `input` holds the weights,
// `weights` the interleaved planes, and the Destination's pixels and channels trade places.
#pragma once

#include <cstdint>

#include "kernels/convolution/table.h"
#include "kernels/convolution/tile.h"

namespace fused_quant::kernels {

template <class Dot>
struct Swapped : Dot {
  using Lanes = typename Dot::Lanes;

  FQ_INLINE static Lanes add(Lanes sum, Lanes weight, Lanes input) {
    return Dot::add(sum, input, weight);
  }
};

// For store_bytes, when the sums are whole steps of the output already.
template <class S>
struct Unscaled {
  FQ_INLINE typename S::I32 rescale(typename S::I32 steps, int /*vector*/) const { return steps; }
};

template <class Dot, int Vectors>
void run_planar(const TileJob& shared_job) {
  using S = typename Dot::Simd;
  using F32 = typename S::F32;
  const TileJob job = shared_job;
  const ByteEpilogue epilogue = *job.epilogue;
  Prefetcher idle{reinterpret_cast<uintptr_t>(job.weights), 0};
  int64_t channel = 0;
  const auto run = [&]<int Rows>() FQ_INLINE_LAMBDA {
    for (; channel + Rows <= job.out.pixels; channel += Rows) {
      typename S::I32 sums[Rows][Vectors];
      unroll<Rows * Vectors>([&](int i) FQ_INLINE_LAMBDA {
        sums[i / Vectors][i % Vectors] =
            splat<typename S::I32>(epilogue.offset[channel + i / Vectors]);
      });
      accumulate<Swapped<Dot>, false>(sums, job, channel, idle);
      unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
        const auto multiplier = splat<F32>(epilogue.multiplier[channel + r]);
        const auto addend = splat<F32>(epilogue.addend[channel + r]);
        unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
          sums[r][v] = whole_steps<S>(sums[r][v], multiplier, addend);
        });
      });
      store_bytes<S>(sums, Unscaled<S>{}, epilogue, job.out, channel);
    }
  };
  run.template operator()<kPlanarRows>();
  run.template operator()<1>();
}

}  // namespace fused_quant::kernels
