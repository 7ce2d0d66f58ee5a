// Convolution that skips the zeros which a ReLU leaves in its input. Each pixel's other values are
// listed once. Any four of them then make one dot product, with their four rows of weights mixed
// on the way: twelve instructions where the dense loop has four. Sums are in block order.
#pragma once

#include <cstdint>

#include "kernels/convolution/block_order.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

template <class S>
void list_nonzeros(const ListJob& shared_job) {
  using U8 = typename S::U8;
  const ListJob job = shared_job;
  uint32_t* start = job.lists.starts;
  uint32_t end = 0;
  for (int64_t first = 0; first < job.channels; first += job.chunk) {
    const int64_t count = min(job.chunk, job.channels - first);
    U8 any[kLongestChunk / S::kBytes] = {};
    const auto list = [&](const void* values) FQ_INLINE_LAMBDA {
      *start++ = end;
      end += S::list_nonzeros(static_cast<const std::byte*>(values), count, job.row_bytes,
                              job.lists.values + end, job.lists.rows + end, any);
      store(job.lists.values + end, uint64_t{0});
      store(job.lists.rows + end, Vector<uint16_t, kLongestListStep>{});
      end = (end + job.step - 1) & -job.step;
    };
    for (int64_t y = 0; y < job.rows; ++y) {
      for (int64_t x = 0; x < job.row_pixels; ++x)
        list(job.source + y * job.row_stride + x * job.pixel_stride + first);
    }
    list(any);
  }
  *start = end;
}

// Four entries of a list, for each strip of 64 channels in a panel.
template <class S, int Strips>
FQ_INLINE void add_entries(typename S::I32 (*sums)[4], const NonzeroLists& lists, int64_t entry,
                           const std::byte* weights) {
  using I32 = typename S::I32;
  // One load and some shifts leave the load ports to the weights.
  auto packed = load<uint64_t>(lists.rows + entry);
  int64_t rows[4];
  unroll<4>([&](int i) FQ_INLINE_LAMBDA {
    rows[i] = i < 3 ? opaque(packed & 0xFFFFU) : packed;
    if (i < 3) packed = opaque(packed >> 16U);
  });
  const I32 values = splat<I32>(load<int32_t>(lists.values + entry));
  unroll<Strips>([&](int strip) FQ_INLINE_LAMBDA {
    const auto row = [&](int i) FQ_INLINE_LAMBDA {
      return in_register(load<typename S::U8>(weights + rows[i] + strip * S::kBytes));
    };
    I32 mixed[4];
    S::interleave_blocks(row(0), row(1), row(2), row(3), mixed);
    unroll<4>([&](int v) FQ_INLINE_LAMBDA {
      sums[strip][v] = in_register(S::dot_bytes(sums[strip][v], values, mixed[v]));
    });
  });
}

// Adds one block's products to the sums of every pixel. They start from `earlier`.
template <class S, int Strips>
[[gnu::noinline]] void add_block(const SparseJob& job, int64_t block, const std::byte* earlier,
                                 int64_t earlier_stride) {
  using I32 = typename S::I32;
  const NonzeroLists lists = job.lists;
  const uint32_t* const starts = lists.starts + job.steps[block];
  const std::byte* const weights = job.weights + block * job.block_bytes;
  // A block of weights may fill the first cache. The rows of the next that any pixel needs are
  // fetched into the second.
  const std::byte* const ahead = weights + job.block_bytes;
  const uint32_t* const needed = lists.starts + job.needed[block];
  const uint16_t* row = lists.rows + needed[0];
  const uint16_t* const last_row = lists.rows + needed[1];
  const uint32_t pace = (needed[1] - needed[0]) / static_cast<uint32_t>(job.out.pixels) + 1;
  std::byte* kept = job.sums;
  const int64_t* const end = job.input_offsets + job.out.pixels;
  for (const int64_t* pixel = job.input_offsets; pixel != end; ++pixel) {
    for (const uint16_t* const stop = row + min<int64_t>(pace, last_row - row); row != stop;
         ++row) {
      unroll<Strips>(
          [&](int i) FQ_INLINE_LAMBDA { __builtin_prefetch(ahead + *row + i * kCacheLine, 0, 2); });
    }
    // One strip has two sets of sums, so that a product need not wait for the last.
    I32 sums[2][4] = {};
    unroll<4 * Strips>(
        [&](int i) FQ_INLINE_LAMBDA { sums[i / 4][i % 4] = load<I32>(earlier + i * S::kBytes); });
    const int64_t last = starts[*pixel + 1];
    for (int64_t entry = starts[*pixel]; entry < last; entry += 8 / Strips) {
      add_entries<S, Strips>(sums, lists, entry, weights);
      if constexpr (Strips == 1) add_entries<S, 1>(sums + 1, lists, entry + 4, weights);
    }
    unroll<4 * Strips>([&](int i) FQ_INLINE_LAMBDA {
      store(kept + i * S::kBytes, Strips == 1 ? sums[0][i] + sums[1][i] : sums[i / 4][i % 4]);
    });
    earlier += earlier_stride;
    kept += 4 * Strips * S::kBytes;
  }
}

template <class S, int Strips>
void multiply_sparse(const SparseJob& job) {
  using I32 = typename S::I32;
  constexpr int64_t kPixelBytes = 4 * Strips * S::kBytes;
  I32 offsets[Strips][4];
  unroll<4 * Strips>([&](int i) FQ_INLINE_LAMBDA {
    offsets[i / 4][i % 4] =
        load_in_block_order<S, I32>(job.epilogue->offset + i / 4 * S::kBytes, i % 4);
  });
  add_block<S, Strips>(job, 0, reinterpret_cast<const std::byte*>(offsets), 0);
  for (int64_t block = 1; block < job.blocks; ++block)
    add_block<S, Strips>(job, block, job.sums, kPixelBytes);

  const Destination out = job.out;
  for (int64_t c = 0; c < out.channels; c += S::kBytes) {
    const ByteEpilogue epilogue = from_channel(*job.epilogue, c);
    const BlockConstants<S> constants(epilogue);
    const std::byte* kept = job.sums + 4 * c;
    for (int64_t pixel = 0; pixel < out.pixels; ++pixel, kept += kPixelBytes) {
      I32 sums[4];
      unroll<4>([&](int v) FQ_INLINE_LAMBDA { sums[v] = load<I32>(kept + v * S::kBytes); });
      S::store_partial(out.data + out.offsets[pixel] + c,
                       constants.template bytes<false>(sums, epilogue),
                       min<int64_t>(out.channels - c, S::kBytes));
    }
  }
}

}  // namespace fused_quant::kernels
