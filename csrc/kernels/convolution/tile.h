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
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      weight[v] = load<Lanes>(weights + v * kBytes);
      // In a short tile GCC would load it again for each row.
      if constexpr (Rows > 1 && kBytes == 64) weight[v] = in_register(weight[v]);
    });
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

  template <bool TwoLines>
  FQ_INLINE void advance() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end, which a prefetch ignores.
    const auto* line = reinterpret_cast<const char*>(address);
    __builtin_prefetch(line, 0, 2);
    if constexpr (TwoLines) __builtin_prefetch(line + kCacheLine, 0, 2);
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
  const int64_t* const offsets = opaque(job.input_offsets + first_pixel);
  unroll<Rows>([&](int r) FQ_INLINE_LAMBDA { pixels[r] = opaque(job.input + offsets[r]); });
  const std::byte* weights = job.weights;
  const int32_t* const end = job.steps + job.step_count;
  for (const int32_t* step = job.steps; step != end;) {
    if constexpr (DeepDot<Dot>) {
      Dot::add_step(sums, pixels, *step++, weights);
      weights += kStepBytes;
    } else if constexpr (Dot::kRun == 0) {
      // A narrower tile uses weights no faster than the processor's own prefetcher brings them.
      if constexpr (!Lanewise && kStepBytes >= kCacheLine && Vectors > 1)
        prefetcher.advance<(kStepBytes > kCacheLine)>();
      for_each_product<Dot, Lanewise, Rows, Vectors>(
          pixels, *step++, weights, [&](int r, int v, Lanes input, Lanes weight) FQ_INLINE_LAMBDA {
            sums[r][v] = Dot::add(sums[r][v], input, weight);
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
              if (i + 1 == Dot::kRun) sums[r][v] = Dot::add_pairs(sums[r][v], pairs[r][v]);
            });
        weights += kStepBytes;
      });
    }
  }
}

// Runs as many whole tiles of Rows pixels as fit before `end`, and returns the first pixel left.
template <class Dot, bool Lanewise, int Rows, int Vectors, bool Requantize,
          class AnyScales = ByteEpilogue>
[[gnu::noinline]] int64_t run_rows(const TileJob& job, int64_t pixel, int64_t end,
                                   Prefetcher& shared_prefetcher) {
  using S = typename Dot::Simd;
  using Lanes = typename Dot::Lanes;
  // The job is read anew for each tile. Copies of its fields would outnumber the registers, and be
  // parked in vector ones, where they wait behind the last tile's arithmetic.
  Prefetcher prefetcher = shared_prefetcher;
  const auto scales = [&]() FQ_INLINE_LAMBDA {
    if constexpr (std::is_same_v<AnyScales, ByteEpilogue>)
      return nullptr;
    else
      return AnyScales(*job.epilogue);
  }();
  for (; pixel + Rows <= end; pixel += Rows) {
    Lanes sums[Rows][Vectors];
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      const Lanes initial =
          Requantize ? load<Lanes>(job.epilogue->offset + v * S::kLanes) : Lanes{};
      unroll<Rows>([&](int r) FQ_INLINE_LAMBDA { sums[r][v] = initial; });
    });
    if constexpr (requires { Dot::reorder(sums); }) Dot::reorder(sums);
    accumulate<Dot, Lanewise>(sums, job, pixel, prefetcher);
    if constexpr (requires { Dot::reorder(sums); }) Dot::reorder(sums);
    if constexpr (Requantize && std::is_same_v<AnyScales, ByteEpilogue>) {
      store_bytes<S>(sums, *job.epilogue, *job.epilogue, job.out, pixel);
    } else if constexpr (Requantize) {
      store_bytes<S>(sums, scales, *job.epilogue, job.out, pixel);
    } else {
      std::byte* const out = job.out.data;
      const int64_t stride = job.sum_stride;
      unroll<Rows * Vectors>([&](int i) FQ_INLINE_LAMBDA {
        store(out + (pixel + i / Vectors) * stride + i % Vectors * S::kBytes,
              sums[i / Vectors][i % Vectors]);
      });
    }
  }
  shared_prefetcher = prefetcher;
  return pixel;
}

// A 3x3 depthwise filter takes three steps. Its weights and constants then fit in registers, and
// the loop is short enough for one pixel's products to overlap the last one's requantization.
template <class Dot, int Vectors, class AnyScales = Scales<typename Dot::Simd, Vectors>>
[[gnu::noinline]] int64_t run_resident(const TileJob& shared_job) {
  using S = typename Dot::Simd;
  using Lanes = typename Dot::Lanes;
  constexpr int kRows = 4 / Vectors;
  const TileJob job = shared_job;
  const ByteEpilogue epilogue = *job.epilogue;
  const AnyScales scales(epilogue);
  Lanes initial[Vectors];
  Lanes weights[kResidentSteps * Vectors];
  const std::byte* inputs[kResidentSteps];
  unroll<Vectors>(
      [&](int v) FQ_INLINE_LAMBDA { initial[v] = load<Lanes>(epilogue.offset + v * S::kLanes); });
  unroll<kResidentSteps * Vectors>(
      [&](int i) FQ_INLINE_LAMBDA { weights[i] = load<Lanes>(job.weights + i * S::kBytes); });
  unroll<kResidentSteps>([&](int s)
                             FQ_INLINE_LAMBDA { inputs[s] = opaque(job.input + job.steps[s]); });
  int64_t pixel = 0;
  for (; pixel + kRows <= job.out.pixels; pixel += kRows) {
    Lanes sums[kRows][Vectors];
    unroll<kRows * Vectors>([&](int i) FQ_INLINE_LAMBDA {
      const int64_t offset = job.input_offsets[pixel + i / Vectors];
      const int v = i % Vectors;
      Lanes sum = initial[v];
      unroll<kResidentSteps>([&](int s) FQ_INLINE_LAMBDA {
        sum = Dot::add(sum, load<Lanes>(inputs[s] + offset + v * S::kBytes),
                       weights[s * Vectors + v]);
      });
      sums[i / Vectors][v] = sum;
    });
    store_bytes<S>(sums, scales, epilogue, job.out, pixel);
  }
  return pixel;
}

template <class Dot, bool Lanewise, int Rows, int Vectors>
FQ_INLINE Prefetcher next_panel_of(const TileJob& job) {
  if constexpr (Lanewise || Vectors == 1) return {};
  constexpr int64_t kStepBytes = Vectors * kVectorStepBytes<Dot>;
  const uint32_t tiles = static_cast<uint32_t>(job.out.pixels + Rows - 1) / Rows;
  return {reinterpret_cast<uintptr_t>(job.weights) + job.step_count * kStepBytes,
          min<int64_t>(2 * kCacheLine, uint32_t{kStepBytes} / max(tiles, 1U) + 1)};
}

// Whole tiles, then shorter ones for the pixels that remain.
template <class Dot, bool Lanewise, int Rows, int Vectors, bool Requantize>
FQ_INLINE void run_all_rows(const TileJob& job) {
  Prefetcher next_panel = next_panel_of<Dot, Lanewise, Rows, Vectors>(job);
  int64_t pixel = 0;
  const auto run = [&]<int Count>() FQ_INLINE_LAMBDA {
    // A lone pixel would wait on each product in turn, so shorter tiles share the last few.
    const int64_t end =
        job.out.pixels - (!Lanewise && Count > 3 && (job.out.pixels - pixel) % Count == 1 ? 2 : 0);
    if (pixel + Count > end) return;
    pixel = run_rows<Dot, Lanewise, Count, Vectors, Requantize>(job, pixel, end, next_panel);
  };
  if constexpr (Lanewise && Requantize && Dot::kDepth == 4) {
    if (job.step_count == kResidentSteps) pixel = run_resident<Dot, Vectors>(job);
  }
  if constexpr (!Lanewise && Requantize && Dot::kDepth == 4 && Vectors > 1 && Vectors < 4 &&
                requires { Dot::Simd::blend_halves; }) {
    if (job.out.channels <= Vectors * Dot::Simd::kLanes - Dot::Simd::kLanes / 2)
      pixel = run_rows<HalfLast<Dot>, false, Vectors == 2 ? 8 : Rows, Vectors, true>(
          job, 0, job.out.pixels, next_panel);
  }
  run.template operator()<Rows>();
  // Where bytes have a dot product, words seldom end in bytes, and are not worth as much code.
  constexpr bool kSeldom = Requantize && Dot::kDepth == 2 && requires { Dot::Simd::dot_bytes; };
  if constexpr (Rows > 4 && !kSeldom) run.template operator()<4>();
  if constexpr (Rows > 3 && !Lanewise) run.template operator()<3>();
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
