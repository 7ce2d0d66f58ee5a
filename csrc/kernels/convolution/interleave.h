// Mixes the lines of an image so that each 32-bit lane holds one channel of several of them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/convert.h"
#include "kernels/convolution/stage.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// One pixel of each line, of which only `bytes` may be read unless Whole.
template <class S, int Depth, bool Widen, int Vectors, bool Whole>
FQ_INLINE void interleave_pixel(const Recoding& recoding, const std::byte* const (&lines)[Depth],
                                int64_t bytes, std::byte* destination) {
  using Row = std::conditional_t<Depth == 4, typename S::U8, typename S::I16>;
  constexpr int64_t kPiece = S::kBytes / (Widen ? 2 : 1);
  unroll<ceil_div(Vectors, Depth)>([&](auto piece) FQ_INLINE_LAMBDA {
    Row rows[Depth];
    unroll<Depth>([&](int i) FQ_INLINE_LAMBDA {
      const std::byte* source = lines[i] + piece * kPiece;
      if constexpr (Whole) {
        rows[i] = as<Row>(recode<S, Widen>(recoding, source));
      } else {
        const auto part =
            S::load_partial(source, min(max<int64_t>(bytes - piece * kPiece, 0), kPiece));
        rows[i] = as<Row>(recode<S, Widen>(recoding, &part));
      }
    });
    S::interleave(rows);
    unroll<min(Depth, Vectors - piece * Depth)>([&](int i) FQ_INLINE_LAMBDA {
      store(destination + (piece * Depth + i) * S::kBytes, rows[i]);
    });
  });
}

template <int Depth>
struct FlatLines {
  const std::byte* lines[Depth];
  bool inside[Depth];
};

// Few channels, lying densely, fill a vector with several pixels.
template <class S, int Depth, bool Widen>
[[gnu::noinline]] void interleave_flat(const Recoding recoding, const FlatLines<Depth>& all,
                                       int64_t bytes, std::byte* out) {
  constexpr int64_t kPiece = S::kBytes / (Widen ? 2 : 1);
  const std::byte* lines[Depth];
  int64_t steps[Depth];
  unroll<Depth>([&](int i) FQ_INLINE_LAMBDA {
    lines[i] = all.lines[i];
    steps[i] = all.inside[i] ? kPiece : 0;
  });
  for (; bytes >= kPiece; bytes -= kPiece, out += int64_t{Depth} * S::kBytes) {
    interleave_pixel<S, Depth, Widen, Depth, true>(recoding, lines, kPiece, out);
    unroll<Depth>([&](int i) FQ_INLINE_LAMBDA { lines[i] += steps[i]; });
  }
  if (bytes > 0) interleave_pixel<S, Depth, Widen, Depth, false>(recoding, lines, bytes, out);
}

template <class S, int Depth, bool Widen, int Vectors>
void interleave(const InterleaveJob& shared_job) {
  using U32 = typename S::U32;
  constexpr int64_t kRead = ceil_div(Vectors, Depth) * S::kBytes / (Widen ? 2 : 1);
  const InterleaveJob job = shared_job;
  const U32 outside[2] = {splat<U32>(job.stored_padding), splat<U32>(job.stored_padding)};
  const auto pad = [&](std::byte*& out, int64_t pixels) FQ_INLINE_LAMBDA {
    for (int64_t x = 0; x < pixels; ++x, out += job.pixel_stride) {
      unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
        store(out + v * S::kBytes, splat<U32>(job.recoding.padding));
      });
    }
  };
  const int64_t whole =
      job.source_bytes == kRead
          ? job.pixels.inside
          : roomy_pixels(job.pixels.inside, job.source_pixel_stride, job.readable, kRead);

  constexpr int64_t kGrowth = Depth * (Widen ? 2 : 1);
  const bool flat = job.source_bytes < kRead && job.source_pixel_stride == job.source_bytes &&
                    job.pixel_stride == job.source_bytes * kGrowth;
  for (int64_t repeat = 0; repeat < job.repeats; ++repeat) {
    const std::byte* lines[Depth];
    int64_t strides[Depth];
    unroll<Depth>([&](int i) FQ_INLINE_LAMBDA {
      const int64_t row = job.lines[i].row + repeat * job.rows_per_repeat;
      const bool inside = job.lines[i].plane != nullptr && row >= 0 && row < job.rows;
      lines[i] = inside ? job.lines[i].plane + row * job.source_row_stride
                        : reinterpret_cast<const std::byte*>(outside);
      strides[i] = inside ? job.source_pixel_stride : 0;
    });
    std::byte* out = job.destination + repeat * job.repeat_stride;
    const auto run = [&]<bool Whole>(const Recoding& recoding, int64_t pixels) FQ_INLINE_LAMBDA {
      for (; pixels > 0; --pixels, out += job.pixel_stride) {
        interleave_pixel<S, Depth, Widen, Vectors, Whole>(recoding, lines, job.source_bytes, out);
        unroll<Depth>([&](int i) FQ_INLINE_LAMBDA { lines[i] += strides[i]; });
      }
    };
    pad(out, job.pixels.before);
    if (flat) {
      const int64_t bytes = job.pixels.inside * job.source_bytes;
      FlatLines<Depth> all;
      unroll<Depth>([&](int i) FQ_INLINE_LAMBDA {
        all.lines[i] = lines[i];
        all.inside[i] = strides[i] != 0;
      });
      interleave_flat<S, Depth, Widen>(job.recoding, all, bytes, out);
      out += bytes * kGrowth;
    } else {
      // With a constant flip of 0, the compiler drops a quarter of the loop's instructions.
      if (Depth == 4 && job.recoding.flip == 0) {
        run.template operator()<true>(Recoding{}, whole);
      } else {
        run.template operator()<true>(job.recoding, whole);
      }
      run.template operator()<false>(job.recoding, job.pixels.inside - whole);
    }
    pad(out, job.pixels.after);
  }
}

}  // namespace fused_quant::kernels
