// Dot products for GEMM on 16-byte registers, where spreading each input over a register would
// take as long as multiplying it. Each runs a whole step of a tile by itself. A step's weights are
// [slice][channel][kSlice].
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/convolution/dots.h"

namespace fused_quant::kernels {

// Loads eight bytes of each pixel, and multiplies by one slice of them after another.
template <class S, DType Type>
struct ByLaneDot {
  static constexpr bool kBytes = Type == DType::int8;
  static constexpr const char* kName = kBytes ? "bytes_by_lane" : "words_by_lane";
  static constexpr DType kInput = Type;
  static constexpr DType kWeight = Type;
  static constexpr int kDepth = kBytes ? 8 : 4;
  static constexpr int kSlice = kBytes ? 4 : 1;
  static constexpr int kRun = 0;
  using Simd = S;
  using Lanes = typename S::I32;

  template <int Rows, int Vectors>
  FQ_INLINE static void add_step(Lanes (&sums)[Rows][Vectors],
                                 const std::byte* const (&pixels)[Rows], int64_t step,
                                 const std::byte* weights) {
    using namespace simd;
    using Element = std::conditional_t<kBytes, int8_t, int16_t>;
    using Inputs = Vector<Element, kDepth>;
    using Weights = Vector<Element, S::kLanes * kSlice>;
    Inputs inputs[Rows];
    unroll<Rows>([&](int r) FQ_INLINE_LAMBDA { inputs[r] = load<Inputs>(pixels[r] + step); });
    unroll<kDepth / kSlice * Vectors>([&](auto i) FQ_INLINE_LAMBDA {
      constexpr int kLane = i / Vectors;
      const auto weight = load<Weights>(weights + i * sizeof(Weights));
      unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
        Lanes& sum = sums[r][i % Vectors];
        sum = in_register(S::template dot_by_lane<kLane>(sum, inputs[r], weight));
      });
    });
  }
};

// Adds two products of signed bytes in 16 bits. It is chosen only if no weight is -128, which
// keeps their sum within 2 * 128 * 127 = 32512.
template <class S>
struct SignedPairDot : ByteDot<S, DType::int8> {
  static constexpr const char* kName = "pairs";
  static constexpr int kLeastWeight = -127;
};

// The same in three instructions instead of four, for weights that arrive two to a channel.
template <class S>
struct SplitPairDot : SignedPairDot<S> {
  static constexpr const char* kName = "split_pairs";
  static constexpr int kSlice = 2;

  template <int Rows, int Vectors>
  FQ_INLINE static void add_step(typename S::I32 (&sums)[Rows][Vectors],
                                 const std::byte* const (&pixels)[Rows], int64_t step,
                                 const std::byte* weights) {
    using namespace simd;
    using Half = Vector<int8_t, S::kBytes / 2>;
    using Pairs = Vector<int16_t, S::kLanes>;
    Half halves[Vectors][2];
    unroll<2 * Vectors>([&](int i) FQ_INLINE_LAMBDA {
      halves[i % Vectors][i / Vectors] = load<Half>(weights + i * sizeof(Half));
    });
    unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
      const std::byte* pixel = pixels[r] + step;
      const Half inputs[2] = {as<Half>(splat<Pairs>(load<int16_t>(pixel))),
                              as<Half>(splat<Pairs>(load<int16_t>(pixel + 2)))};
      unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
        sums[r][v] = in_register(S::dot_split_bytes(sums[r][v], inputs, halves[v]));
      });
    });
  }
};

// Multiplies two pixels by two channels, eight bytes deep. While it does, the registers of rows r
// and r + 1 hold both pixels: one their first two channels, and the other their last two.
template <class S>
struct MatrixDot : ByteDot<S, DType::int8> {
  static constexpr const char* kName = "matrices";
  static constexpr int kDepth = 8;
  static constexpr int kSlice = 8;
  using Lanes = typename S::I32;

  // Changes between that order and the usual one, either way.
  template <int Rows, int Vectors>
  FQ_INLINE static void reorder(Lanes (&sums)[Rows][Vectors]) {
    simd::unroll<Rows / 2 * Vectors>([&](int i) FQ_INLINE_LAMBDA {
      Lanes& upper = sums[i / Vectors * 2][i % Vectors];
      Lanes& lower = sums[i / Vectors * 2 + 1][i % Vectors];
      const Lanes first = __builtin_shufflevector(upper, lower, 0, 1, 4, 5);
      lower = __builtin_shufflevector(upper, lower, 2, 3, 6, 7);
      upper = first;
    });
  }

  template <int Rows, int Vectors>
  FQ_INLINE static void add_step(Lanes (&sums)[Rows][Vectors],
                                 const std::byte* const (&pixels)[Rows], int64_t step,
                                 const std::byte* weights) {
    using namespace simd;
    using I8 = typename S::I8;
    using Pixels = Vector<int64_t, 2>;
    I8 inputs[(Rows + 1) / 2];
    unroll<(Rows + 1) / 2>([&](int pair) FQ_INLINE_LAMBDA {
      inputs[pair] = as<I8>(Pixels{load<int64_t>(pixels[2 * pair] + step),
                                   load<int64_t>(pixels[min(2 * pair + 1, Rows - 1)] + step)});
    });
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      const I8 halves[2] = {load<I8>(weights + 2 * v * S::kBytes),
                            load<I8>(weights + (2 * v + 1) * S::kBytes)};
      unroll<Rows / 2 * 2>([&](int r) FQ_INLINE_LAMBDA {
        sums[r][v] = in_register(S::multiply_matrices(sums[r][v], inputs[r / 2], halves[r % 2]));
      });
      if constexpr (Rows % 2 == 1) {
        const Lanes first = S::multiply_matrices(Lanes{}, inputs[Rows / 2], halves[0]);
        const Lanes last = S::multiply_matrices(Lanes{}, inputs[Rows / 2], halves[1]);
        sums[Rows - 1][v] += __builtin_shufflevector(first, last, 0, 1, 4, 5);
      }
    });
  }
};

}  // namespace fused_quant::kernels
