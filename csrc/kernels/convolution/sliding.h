// 3x3 depthwise convolution in one pass, for processors with byte masks and 32 registers. A strip
// of one vector of bytes slides down the image. Each input row is mixed with its neighbours to the
// left and right, so that a lane holds three taps, and then adds to three rows of outputs.
// The sums are in block order.
#pragma once

#include <cstdint>

#include "kernels/convolution/block_order.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// The bytes of a vector at `position` that lie in [0, end), and are among its first `count`.
template <class S>
FQ_INLINE uint64_t bytes_within(int64_t position, int64_t end, int64_t count) {
  return S::first_bytes(max<int64_t>(min(end - position, count), 0)) &
         ~S::first_bytes(min<int64_t>(max<int64_t>(-position, 0), S::kBytes));
}

// Simple strips read whole vectors of uint8, and end in a ReLU.
template <class S, int Stride, bool Simple>
FQ_INLINE void slide_strip(const SlidingJob& job, const ByteEpilogue& epilogue,
                           const typename S::I32 (&weights)[3][4],
                           const BlockConstants<S>& in_memory, int64_t position,
                           const uint64_t (&masks)[2][3], std::byte* out, uint64_t out_mask) {
  using I32 = typename S::I32;
  using U8 = typename S::U8;
  const U8 padding = splat<U8>(job.stored_padding);
  const BlockConstants<S>* constants = &in_memory;
  int64_t row = job.first_row;
  // It may start outside the tensor, where it is not read.
  uintptr_t address = reinterpret_cast<uintptr_t>(job.input) + row * job.row_stride + position;
  I32 taps[4];
  const auto read_row = [&]() FQ_INLINE_LAMBDA {
    U8 bytes[3] = {padding, padding, padding};
    if (static_cast<uint64_t>(row++) < static_cast<uint64_t>(job.rows)) [[likely]] {
      unroll<3>([&](int t) FQ_INLINE_LAMBDA {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const auto* source = reinterpret_cast<const std::byte*>(address + t * job.tap_stride);
        bytes[t] =
            Simple ? in_register(load<U8>(source)) : S::load_masked(source, masks[0][t], padding);
        if (!Simple && Stride == 2 && job.gap != 0)
          bytes[t] = S::load_masked(source + job.gap, masks[1][t], bytes[t]);
        // For the next strip, since no prefetcher of the processor's looks sideways.
        if (Stride == 1 && t == 2) __builtin_prefetch(source + job.step + S::kBytes - 1);
        if (Stride == 2 && t > 0)
          __builtin_prefetch(source + 2 * job.tap_stride + job.gap + S::kBytes - 1);
      });
    }
    address += job.row_stride;
    if (!Simple && job.flip != 0) unroll<3>([&](int t) FQ_INLINE_LAMBDA { bytes[t] ^= job.flip; });
    S::interleave_blocks(bytes[0], bytes[1], bytes[2], bytes[2], taps);
  };
  const auto add = [&](I32(&sums)[4], const I32(&from)[4], int tap_row) FQ_INLINE_LAMBDA {
    unroll<4>([&](int v) FQ_INLINE_LAMBDA {
      sums[v] = S::dot_bytes(from[v], taps[v], weights[tap_row][v]);
    });
  };
  I32 one_row[4];
  I32 two_rows[4];
  read_row();
  add(one_row, opaque(constants)->offset, 0);
  if constexpr (Stride == 1) {
    read_row();
    add(two_rows, one_row, 1);
    add(one_row, opaque(constants)->offset, 0);
  }
  for (int64_t y = job.out_rows; y > 0; --y, out += job.out_row_stride) {
    asm("" : "+r"(constants));
    if constexpr (Stride == 2) {
      read_row();
      add(two_rows, one_row, 1);
    }
    read_row();
    add(two_rows, two_rows, 2);
    const U8 bytes = constants->template bytes<Simple>(two_rows, epilogue);
    Simple ? store(out, bytes) : S::store_masked(out, out_mask, bytes);
    if constexpr (Stride == 1) add(two_rows, one_row, 1);
    add(one_row, constants->offset, 0);
  }
}

template <class S, int Stride>
void slide(const SlidingJob& shared_job) {
  using I32 = typename S::I32;
  static_assert(S::kBytes == 64);
  const SlidingJob job = shared_job;
  const ByteEpilogue epilogue = *job.epilogue;
  const BlockConstants<S> constants(epilogue);
  I32 weights[3][4];
  unroll<3 * 4>([&](int i) FQ_INLINE_LAMBDA {
    weights[i / 4][i % 4] = load<I32>(job.weights + i * S::kBytes);
  });
  const bool simple =
      job.flip == 0 && epilogue.zero_point == 0 && is_plain(epilogue) && job.channels == S::kBytes;
  int64_t position = job.position;
  for (int64_t at = 0; at < job.out_end; at += job.out_step, position += job.step) {
    for (int64_t y = 0; job.streams && y < job.out_rows; ++y)
      __builtin_prefetch(job.out + at + job.out_step + y * job.out_row_stride + S::kBytes - 1, 1);
    if (simple && position >= 0 && position + 2 * job.tap_stride + S::kBytes <= job.row_end &&
        at + S::kBytes <= job.out_end) {
      slide_strip<S, Stride, true>(job, epilogue, weights, constants, position, {}, job.out + at,
                                   0);
    } else {
      const int64_t bytes = job.gap != 0 ? S::kBytes : job.channels;
      uint64_t masks[2][3];
      unroll<3>([&](int t) FQ_INLINE_LAMBDA {
        const int64_t tap = position + t * job.tap_stride;
        masks[0][t] = bytes_within<S>(tap, job.row_end, job.channels);
        masks[1][t] =
            bytes_within<S>(tap + job.gap, job.row_end, bytes) & ~S::first_bytes(job.channels);
      });
      slide_strip<S, Stride, false>(job, epilogue, weights, constants, position, masks,
                                    job.out + at, bytes_within<S>(at, job.out_end, bytes));
    }
  }
}

// Null for traits that cannot run it.
template <class S, int Stride>
constexpr Kernel<SlidingJob> sliding_kernel() {
  if constexpr (MixesInBlocks<S>) {
    return slide<S, Stride>;
  } else {
    return nullptr;
  }
}

}  // namespace fused_quant::kernels
