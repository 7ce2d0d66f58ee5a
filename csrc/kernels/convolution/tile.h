// The one multiplying loop, which serves implicit GEMM, Winograd, depthwise and narrow groups.
// A tile is Rows pixels by Vectors vectors of output channels, held in registers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/convolution/dots.h"
#include "kernels/convolution/finish.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// Calls multiply(row, vector, inputs, weights) for every register of a tile, for one step.
template <class Dot, bool Lanewise, int Rows, int Vectors, class Multiply>
FQ_INLINE void for_each_product(const std::byte* const (&pixels)[Rows], int64_t step,
                                const std::byte* weights, Multiply&& multiply) {
  using Lanes = typename Dot::Lanes;
  constexpr int64_t kBytes = sizeof(Lanes);
  if constexpr (Lanewise) {
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      const auto weight = load<Lanes>(weights + v * kBytes);
      unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
        multiply(r, v, load<Lanes>(pixels[r] + step + v * kBytes), weight);
      });
    });
  } else {
    Lanes weight[Vectors];
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA { weight[v] = load<Lanes>(weights + v * kBytes); });
    unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
      using Lane = std::remove_cvref_t<decltype(Lanes{}[0])>;
      const auto input = splat<Lanes>(load<Lane>(pixels[r] + step));
      unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA { multiply(r, v, input, weight[v]); });
    });
  }
}

// Walks through the next panel's weights, a little at each step, so that they arrive from memory
// while this panel is being used.
struct Prefetcher {
  uintptr_t address;
  int64_t stride;

  FQ_INLINE void advance() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end, which a prefetch ignores.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    address += stride;
  }
};

template <class Dot, bool Lanewise, int Rows, int Vectors>
FQ_INLINE void accumulate(typename Dot::Lanes (&sums)[Rows][Vectors], const TileJob& job,
                          int64_t first_pixel, Prefetcher& prefetcher) {
  using S = typename Dot::Simd;
  using Lanes = typename Dot::Lanes;
  constexpr int64_t kStepBytes = Vectors * kVectorStepBytes<Dot>;
  const std::byte* pixels[Rows];
  unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
    pixels[r] = opaque(job.input + job.input_offsets[first_pixel + r]);
  });
  const std::byte* weights = job.weights;
  const int32_t* const end = job.steps + job.step_count;
  for (const int32_t* step = job.steps; step != end;) {
    if constexpr (DeepDot<Dot>) {
      Dot::add_step(sums, pixels, *step++, weights);
      weights += kStepBytes;
    } else if constexpr (Dot::kRun == 0) {
      // Only a tile this wide uses weights faster than the processor's own prefetcher brings them.
      if constexpr (!Lanewise && kStepBytes > kCacheLine) prefetcher.advance();
      for_each_product<Dot, Lanewise, Rows, Vectors>(
          pixels, *step++, weights, [&](int r, int v, Lanes input, Lanes weight) FQ_INLINE_LAMBDA {
            sums[r][v] = in_register(Dot::add(sums[r][v], input, weight));
          });
      weights += kStepBytes;
    } else {
      typename S::I16 pairs[Rows][Vectors];
      unroll<Dot::kRun>([&](int i) FQ_INLINE_LAMBDA {
        for_each_product<Dot, Lanewise, Rows, Vectors>(
            pixels, *step++, weights,
            [&](int r, int v, Lanes input, Lanes weight) FQ_INLINE_LAMBDA {
              const auto product = Dot::pairs(input, weight);
              pairs[r][v] = in_register(i == 0 ? product : pairs[r][v] + product);
              if (i + 1 == Dot::kRun)
                sums[r][v] = in_register(Dot::add_pairs(sums[r][v], pairs[r][v]));
            });
        weights += kStepBytes;
      });
    }
  }
}

// Runs as many whole tiles of Rows pixels as remain, and returns the first pixel left over.
template <class Dot, bool Lanewise, int Rows, int Vectors, bool Requantize>
[[gnu::noinline]] int64_t run_rows(const TileJob& shared_job, int64_t pixel,
                                   Prefetcher prefetcher) {
  using S = typename Dot::Simd;
  using Lanes = typename Dot::Lanes;
  // Local copies, which no store to the output can change.
  const TileJob job = shared_job;
  const ByteEpilogue epilogue = Requantize ? *job.epilogue : ByteEpilogue{};
  for (; pixel + Rows <= job.out.pixels; pixel += Rows) {
    Lanes sums[Rows][Vectors];
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      const Lanes initial = Requantize ? load<Lanes>(job.initial + v * S::kLanes) : Lanes{};
      unroll<Rows>([&](int r) FQ_INLINE_LAMBDA { sums[r][v] = initial; });
    });
    if constexpr (requires { Dot::reorder(sums); }) Dot::reorder(sums);
    accumulate<Dot, Lanewise>(sums, job, pixel, prefetcher);
    if constexpr (requires { Dot::reorder(sums); }) Dot::reorder(sums);
    if constexpr (Requantize) {
      store_bytes<S>(sums, epilogue, job.out.data, job.out.offsets + pixel, job.out.channels);
    } else {
      unroll<Rows * Vectors>([&](int i) FQ_INLINE_LAMBDA {
        store(job.out.data + (pixel + i / Vectors) * job.sum_stride + i % Vectors * S::kBytes,
              sums[i / Vectors][i % Vectors]);
      });
    }
  }
  return pixel;
}

// Whole tiles, then two or three shorter kinds for the pixels that remain.
template <class Dot, bool Lanewise, int Rows, int Vectors, bool Requantize>
FQ_INLINE void run_all_rows(const TileJob& job) {
  constexpr int64_t kStepBytes = Vectors * kVectorStepBytes<Dot>;
  const auto tiles = static_cast<uint32_t>(job.out.pixels / Rows);
  const Prefetcher next_panel{
      reinterpret_cast<uintptr_t>(job.weights) + job.step_count * kStepBytes,
      min<int64_t>(kCacheLine, uint32_t{kStepBytes} / max(tiles, 1U) + 1)};
  int64_t pixel = 0;
  const auto run = [&]<int Count>() FQ_INLINE_LAMBDA {
    if (pixel + Count > job.out.pixels) return;
    pixel = run_rows<Dot, Lanewise, Count, Vectors, Requantize>(job, pixel, next_panel);
  };
  run.template operator()<Rows>();
  if constexpr (Rows > 4) run.template operator()<4>();
  if constexpr (Rows > 2) run.template operator()<2>();
  run.template operator()<1>();
}

template <class Dot, bool Lanewise, int Rows, int Vectors>
void run_tiles(const TileJob& job) {
  if constexpr (Dot::kInput != DType::float32) {
    if (job.epilogue != nullptr) return run_all_rows<Dot, Lanewise, Rows, Vectors, true>(job);
  }
  run_all_rows<Dot, Lanewise, Rows, Vectors, false>(job);
}

}  // namespace fused_quant::kernels
