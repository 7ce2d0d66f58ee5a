// Kernels that lay out a small box of the input for the tile kernels.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/convert.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// Converts `bytes` of the source, of which `readable` may be read, and writes whole vectors.
template <class S, bool Widen>
FQ_INLINE void stage_run(const StageJob& job, const std::byte* source, int64_t bytes,
                         int64_t readable, std::byte* destination) {
  using U32 = typename S::U32;
  constexpr int64_t kGrowth = Widen ? 2 : 1;
  constexpr int64_t kPiece = S::kBytes / kGrowth;
  const auto move = [&](const void* from, int64_t at) FQ_INLINE_LAMBDA {
    if constexpr (Widen) {
      const auto words = S::widen_to_words(static_cast<const uint8_t*>(from));
      store(destination + kGrowth * at,
            (words ^ static_cast<int16_t>(job.flip & 0xFFU)) - job.centre);
    } else {
      store(destination + at, load<U32>(from) ^ job.flip);
    }
  };
  int64_t at = 0;
  for (; at < bytes && at + kPiece <= readable; at += kPiece) move(source + at, at);
  if (at >= bytes) return;
  if (bytes >= kPiece) return move(source + bytes - kPiece, bytes - kPiece);
  const auto tail = S::load_partial(source, bytes);
  move(&tail, 0);
}

template <class S, bool Widen>
void stage(const StageJob& shared_job) {
  const StageJob job = shared_job;
  const auto padding = splat<typename S::U32>(job.padding);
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
      job.source_bytes <= kPiece && job.readable >= kPiece && !dense
          ? min(job.pixels.inside,
                (job.readable - kPiece) / max<int64_t>(job.source_pixel_stride, 1) + 1)
          : 0;
  std::byte* row = job.destination;
  for (int64_t y = 0; y < job.rows.before; ++y, row += job.row_stride) pad(row, width);
  for (int64_t y = 0; y < job.rows.inside; ++y, row += job.row_stride) {
    const std::byte* source = job.source + y * job.source_row_stride;
    std::byte* inside = row + job.pixels.before * job.pixel_stride;
    pad(row, job.pixels.before);
    if (dense) {
      const int64_t bytes = job.pixels.inside * job.source_bytes;
      stage_run<S, Widen>(job, source, bytes, bytes, inside);
    } else {
      int64_t x = 0;
      for (; x < roomy; ++x) {
        stage_run<S, Widen>(job, source + x * job.source_pixel_stride, kPiece, kPiece,
                            inside + x * job.pixel_stride);
      }
      for (; x < job.pixels.inside; ++x) {
        stage_run<S, Widen>(job, source + x * job.source_pixel_stride, job.source_bytes,
                            job.source_bytes, inside + x * job.pixel_stride);
      }
    }
    pad(inside + job.pixels.inside * job.pixel_stride, job.pixels.after);
  }
  for (int64_t y = 0; y < job.rows.after; ++y, row += job.row_stride) pad(row, width);
}

template <class S, int Depth>
void interleave(const InterleaveJob& shared_job) {
  using Row = std::conditional_t<Depth == 4, typename S::U8, typename S::I16>;
  const InterleaveJob job = shared_job;
  for (int64_t repeat = 0; repeat < job.repeats; ++repeat) {
    const std::byte* sources[Depth];
    unroll<Depth>([&](int i) FQ_INLINE_LAMBDA {
      sources[i] = job.source + repeat * job.source_stride + job.row_offsets[i];
    });
    std::byte* destination = job.destination + repeat * job.destination_stride;
    for (int64_t at = 0; at < job.bytes; at += S::kBytes) {
      Row rows[Depth];
      unroll<Depth>([&](int i) FQ_INLINE_LAMBDA { rows[i] = load<Row>(sources[i] + at); });
      S::interleave(rows);
      unroll<Depth>([&](int i) FQ_INLINE_LAMBDA {
        store(destination + at * Depth + i * S::kBytes, rows[i]);
      });
    }
  }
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
