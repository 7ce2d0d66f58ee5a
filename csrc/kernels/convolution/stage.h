// Kernels that lay out a small box of the input for the tile kernels.
#pragma once

#include <cstdint>

#include "kernels/convert.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// One vector of recoded values.
template <class S, bool Widen>
FQ_INLINE auto recode(const Recoding& recoding, const void* source) {
  if constexpr (Widen) {
    const auto words = S::widen_to_words(static_cast<const uint8_t*>(source));
    return (words ^ static_cast<int16_t>(recoding.flip & 0xFFU)) - recoding.centre;
  } else {
    return load<typename S::U32>(source) ^ recoding.flip;
  }
}

// How many of a row's first pixels have at least `bytes` that may be read.
FQ_INLINE int64_t roomy_pixels(int64_t pixels, int64_t stride, int64_t readable, int64_t bytes) {
  while (pixels > 0 && readable > 0 && (pixels - 1) * stride + bytes > readable) --pixels;
  return readable > 0 ? pixels : 0;
}

// Recodes `bytes` of the source, and writes whole vectors.
template <class S, bool Widen>
FQ_INLINE void stage_run(const StageJob& job, const std::byte* source, int64_t bytes,
                         std::byte* destination) {
  constexpr int64_t kGrowth = Widen ? 2 : 1;
  constexpr int64_t kPiece = S::kBytes / kGrowth;
  const auto move = [&](const void* from, int64_t at) FQ_INLINE_LAMBDA {
    store(destination + kGrowth * at, recode<S, Widen>(job.recoding, from));
  };
  int64_t at = 0;
  for (; at + kPiece <= bytes; at += kPiece) move(source + at, at);
  if (at >= bytes) return;
  if (bytes >= kPiece) return move(source + bytes - kPiece, bytes - kPiece);
  const auto tail = S::load_partial(source, bytes);
  move(&tail, 0);
}

template <class S, bool Widen>
void stage(const StageJob& shared_job) {
  const StageJob job = shared_job;
  const auto padding = splat<typename S::U32>(job.recoding.padding);
  const auto pad = [&](std::byte* start, int64_t pixels) FQ_INLINE_LAMBDA {
    for (int64_t at = 0; at < pixels * job.pixel_stride; at += S::kBytes)
      store(start + at, padding);
  };
  const int64_t width = job.pixels.before + job.pixels.inside + job.pixels.after;
  const bool dense = job.source_pixel_stride == job.source_bytes &&
                     job.pixel_stride == job.source_bytes * (Widen ? 2 : 1);
  constexpr int64_t kPiece = S::kBytes / (Widen ? 2 : 1);
  // The first pixels of a row, from which a single whole vector can be read.
  const int64_t roomy =
      job.source_bytes <= kPiece && !dense
          ? roomy_pixels(job.pixels.inside, job.source_pixel_stride, job.readable, kPiece)
          : 0;
  std::byte* row = job.destination;
  for (int64_t y = 0; y < job.rows.before; ++y, row += job.row_stride) pad(row, width);
  for (int64_t y = 0; y < job.rows.inside; ++y, row += job.row_stride) {
    const std::byte* source = job.source + y * job.source_row_stride;
    std::byte* inside = row + job.pixels.before * job.pixel_stride;
    pad(row, job.pixels.before);
    if (dense) {
      stage_run<S, Widen>(job, source, job.pixels.inside * job.source_bytes, inside);
    } else {
      int64_t x = 0;
      for (; x < roomy; ++x) {
        stage_run<S, Widen>(job, source + x * job.source_pixel_stride, kPiece,
                            inside + x * job.pixel_stride);
      }
      for (; x < job.pixels.inside; ++x) {
        stage_run<S, Widen>(job, source + x * job.source_pixel_stride, job.source_bytes,
                            inside + x * job.pixel_stride);
      }
    }
    pad(inside + job.pixels.inside * job.pixel_stride, job.pixels.after);
  }
  for (int64_t y = 0; y < job.rows.after; ++y, row += job.row_stride) pad(row, width);
}

template <class S>
void stack(const StackJob& shared_job) {
  const StackJob job = shared_job;
  const auto copy = [&]<int Bytes>() FQ_INLINE_LAMBDA {
    for (int64_t x = 0; x < job.columns; ++x) {
      const std::byte* from = job.source + x * job.column_stride;
      std::byte* to = job.destination + x * job.stack_stride;
#pragma GCC unroll 4
      for (int64_t y = 0; y < job.rows; ++y, from += job.row_stride, to += job.run)
        store(to, load<Vector<uint8_t, Bytes>>(from));
    }
  };
  job.run <= kLongestRun / 2 ? copy.template operator()<kLongestRun / 2>()
                             : copy.template operator()<kLongestRun>();
}

template <class S>
void spread(const SpreadJob& shared_job) {
  using I32 = typename S::I32;
  const SpreadJob job = shared_job;
  const int64_t unit_stride = job.vectors * S::kBytes;
  for (int64_t v = 0; v < job.vectors; ++v) {
    const int32_t first = job.index[v * S::kLanes];
    const int32_t last = job.index[(v + 1) * S::kLanes - 1];
    // Most vectors draw on one vector of the source. The rest take a pass for each.
    for (int32_t window = first; window <= last; window += S::kLanes) {
      const I32 index = load<I32>(job.index + v * S::kLanes) - window;
      for (int64_t unit = 0; unit < job.units; ++unit) {
        const std::byte* from = job.source + (window + unit) * 4;
        std::byte* to = job.destination + unit * unit_stride + v * S::kBytes;
        for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
          const I32 picked = S::permute(load<I32>(from), index);
          store(to, window == first ? picked : (index >= 0 ? picked : load<I32>(to)));
          from += job.source_stride;
          to += job.units * unit_stride;
        }
      }
    }
  }
}

}  // namespace fused_quant::kernels
