// The products of Winograd convolution, for processors that have adders to spare beside their
// multipliers. Winograd's inner product makes one multiplication do the work of two:
//   x1 * w1 + x2 * w2 = (x1 + w2) * (x2 + w1) - x1 * x2 - w1 * w2
// The last two terms, summed over the channels, belong to one tile and to one filter, and so are
// found only once, and taken off after the output transform. Of every eight lanes of input, three
// pairs are crossed like this and two lanes are multiplied plainly: five multiplications and six
// additions, which keep four pipes busy. The planner checks that x + w fits int16. All else wraps,
// as in any integer sum here.
#pragma once

#include <cstdint>

#include "kernels/convolution/lane_sums.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

// Stores the sum of x1 * x2 for each of eight tiles.
template <class S>
FQ_INLINE void find_position_terms(const std::byte* input, const int32_t* step, const int32_t* end,
                                   int32_t* terms) {
  using I32 = typename S::I32;
  static_assert(S::kLanes == 16);
  constexpr SixteenLanes kLanes;
  I32 sums[4] = {};
  for (; step != end; ++step) {
    unroll<4>([&](int i) FQ_INLINE_LAMBDA {
      const auto a = in_register(load<I32>(input + *step + 2 * i * S::kBytes));
      const auto b = in_register(load<I32>(input + *step + (2 * i + 1) * S::kBytes));
      sums[i] =
          S::dot_words(sums[i], alternate_lanes<0>(a, b, kLanes), alternate_lanes<1>(a, b, kLanes));
    });
  }
  // In every other block, the odd lanes come from the inputs that are not crossed.
  const I32 crossed = {-1, -1, -1, -1, 0, 0, 0, 0, -1, -1, -1, -1, 0, 0, 0, 0};
  const auto add_lanes = [&](I32 a, I32 b) FQ_INLINE_LAMBDA {
    return alternate_lanes<0>(a, b, kLanes) + (alternate_lanes<1>(a, b, kLanes) & crossed);
  };
  const I32 halves = add_adjacent_blocks(add_lanes(sums[0], sums[1]), add_lanes(sums[2], sums[3]));
  const I32 totals = add_adjacent_blocks(halves, halves);
  std::memcpy(terms, &totals, 8 * sizeof(int32_t));
}

// Half a step: eight lanes of each tile's input, which lie a vector apart, and their weights.
struct HalfStep {
  const std::byte* input;
  const std::byte* weights;
};

// One crossed pair of lanes for every row and, for pairs 0 and 1, one plain lane too.
// finish(row) is called when a row has had them all.
template <class S, int Pair, bool First = false, int Rows, int Vectors, class Finish>
FQ_INLINE void add_pair(typename S::I32 (&sums)[Rows][Vectors], const HalfStep& half,
                        const Finish& finish) {
  using I32 = typename S::I32;
  using I16 = typename S::I16;
  constexpr int kLanes[3] = {2 * Pair, 2 * Pair + 1, 6 + Pair};
  const auto x = [&](int row, int lane) FQ_INLINE_LAMBDA {
    return in_register(splat<I32>(load<int32_t>(half.input + row * S::kBytes + lane * 4)));
  };
  const auto add = [](I32 a, I32 b) FQ_INLINE_LAMBDA { return as<I32>(as<I16>(a) + as<I16>(b)); };
  I32 w[3][Vectors];
  unroll<(Pair < 2 ? 3 : 2) * Vectors>([&](int i) FQ_INLINE_LAMBDA {
    w[i / Vectors][i % Vectors] = in_register(
        load<I32>(half.weights + (kLanes[i / Vectors] * Vectors + i % Vectors) * S::kBytes));
  });
  unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
    const I32 first = x(r, kLanes[0]);
    const I32 second = x(r, kLanes[1]);
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      const I32 a = add(first, w[1][v]);
      const I32 b = add(second, w[0][v]);
      sums[r][v] =
          in_register(First ? S::multiply_word_pairs(a, b) : S::dot_words(sums[r][v], a, b));
    });
    if constexpr (Pair < 2) {
      // A far row, so that this product does not wait for the last.
      const int far = (r + Rows / 2) % Rows;
      const I32 plain = x(far, kLanes[2]);
      unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
        sums[far][v] = in_register(S::dot_words(sums[far][v], plain, w[2][v]));
      });
    }
    finish(r);
  });
}

FQ_INLINE void prefetch_four_lines(const std::byte* first) {
  unroll<4>([&](int i) FQ_INLINE_LAMBDA { __builtin_prefetch(first + i * kCacheLine); });
}

// One block of tiles at one position. The pipes have no time to spare, so the first product starts
// the sums, and the last is followed by their stores row by row. fetch() is called for each half
// step.
template <class S, int Rows, int Vectors, class Fetch>
FQ_INLINE void multiply_block(const std::byte* block, const int32_t* steps, int64_t halves,
                              const std::byte* weights, std::byte* products, const Fetch& fetch) {
  const auto nothing = [](int /*row*/) FQ_INLINE_LAMBDA {};
  const auto half_step = [&](int64_t half) FQ_INLINE_LAMBDA {
    const int64_t step = steps[half >> 1] + (half & 1) * (S::kBytes / 2);
    return HalfStep{opaque(block + step), opaque(weights + half * 8 * Vectors * S::kBytes)};
  };
  typename S::I32 sums[Rows][Vectors];
  HalfStep half = half_step(0);
  add_pair<S, 2, true>(sums, half, nothing);
  for (int64_t next = 1;; ++next) {
    fetch();
    add_pair<S, 0>(sums, half, nothing);
    add_pair<S, 1>(sums, half, nothing);
    if (next == halves) break;
    half = half_step(next);
    if (next + 1 < halves) add_pair<S, 2>(sums, half, nothing);
  }
  add_pair<S, 2>(sums, half, [&](int r) FQ_INLINE_LAMBDA {
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      store(products + (r * Vectors + v) * S::kBytes, sums[r][v]);
    });
  });
}

// The job is read anew at each use, for the reason that run_rows gives.
template <class S, int Rows, int Vectors>
void multiply_crossed(const CrossedJob& job) {
  constexpr int64_t kHalfStepBytes = 8 * Vectors * S::kBytes;
  // The next position's weights are fetched evenly over this one's blocks of tiles. The
  // processor's own prefetcher fills the gaps.
  const uint32_t pace = uint32_t{kHalfStepBytes} / static_cast<uint32_t>(ceil_div(job.tiles, Rows));
  const int32_t* steps = job.steps;
  const std::byte* weights = job.weights;
  for (int64_t position = 0; position < job.positions; ++position) {
    const int64_t halves = int64_t{2} * job.step_counts[position];
    const std::byte* ahead = weights + halves * kHalfStepBytes;
    const std::byte* block = job.input;
    for (int64_t tile = 0; tile < job.tiles; tile += Rows, block += job.block_stride) {
      std::byte* products =
          job.products + position * job.product_stride + tile * Vectors * S::kBytes;
      // Half a step uses four lines of input, and fetches as many for the next block.
      const std::byte* upcoming = tile + Rows < job.tiles ? block + job.block_stride + steps[0]
                                                          : job.input + steps[halves / 2];
      if (halves > 0) [[likely]] {
        multiply_block<S, Rows, Vectors>(block, steps, halves, weights, products,
                                         [&]() FQ_INLINE_LAMBDA {
                                           prefetch_four_lines(upcoming);
                                           upcoming += 4 * kCacheLine;
                                           prefetch_four_lines(ahead);
                                           if (pace > 4 * kCacheLine)
                                             prefetch_four_lines(ahead + 4 * kCacheLine);
                                           ahead += pace;
                                         });
      } else {
        // No part of a small kernel may reach a position.
        for (int64_t i = 0; i < Rows * Vectors; ++i)
          store(products + i * S::kBytes, typename S::I32{});
      }
      if (job.input_terms != nullptr)
        find_position_terms<S>(block, steps, steps + halves / 2,
                               job.input_terms + position * job.term_stride + tile);
    }
    steps += halves / 2;
    weights += halves * kHalfStepBytes;
  }
}

}  // namespace fused_quant::kernels
