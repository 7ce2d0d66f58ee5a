// The ways to multiply and add that targets choose among. In each, a 32-bit lane holds kDepth
// inputs or weights. Integer sums wrap, so they are exact whenever the final value fits int32.
#pragma once

#include "fused_quant/tensor.h"
#include "simd/vector.h"

namespace fused_quant::kernels {

// Those of deep_dots.h take more than 32 bits a step, and lay out their weights in slices.
template <class Dot>
concept DeepDot = requires { Dot::kSlice; };

// The weights that one step takes for one vector of channels.
template <class Dot>
constexpr int64_t kVectorStepBytes =
    int64_t{Dot::Simd::kLanes} * Dot::kDepth *
    (Dot::kWeight == DType::int8 ? 1 : (Dot::kWeight == DType::int16 ? 2 : 4));

template <class S>
struct FloatDot {
  static constexpr const char* kName = "floats";
  static constexpr DType kInput = DType::float32;
  static constexpr DType kWeight = DType::float32;
  static constexpr int kDepth = 1;
  static constexpr int kRun = 0;
  using Simd = S;
  using Lanes = typename S::F32;

  FQ_INLINE static Lanes add(Lanes sum, Lanes input, Lanes weight) {
    if constexpr (requires { S::kSlowMultiplyAdd; }) {
      return input * weight + sum;
    } else {
      return S::multiply_add(input, weight, sum);
    }
  }
};

// |weight - zero point| <= 255 and |input| <= 2^15, so a pair of products is under 2^24.
template <class S>
struct WordDot {
  static constexpr const char* kName = "words";
  static constexpr DType kInput = DType::int16;
  static constexpr DType kWeight = DType::int16;
  static constexpr int kDepth = 2;
  static constexpr int kRun = 0;
  using Simd = S;
  using Lanes = typename S::I32;

  FQ_INLINE static Lanes add(Lanes sum, Lanes input, Lanes weight) {
    return S::dot_words(sum, input, weight);
  }
};

// For instructions that widen each product to 32 bits.
template <class S, DType Input = DType::uint8>
struct ByteDot {
  static constexpr const char* kName = "bytes";
  static constexpr DType kInput = Input;
  static constexpr DType kWeight = DType::int8;
  static constexpr int kDepth = 4;
  static constexpr int kRun = 0;
  using Simd = S;
  using Lanes = typename S::I32;

  FQ_INLINE static Lanes add(Lanes sum, Lanes input, Lanes weight) {
    return S::dot_bytes(sum, input, weight);
  }
};

// For a panel that fills at most half of its last vector: two pixels share that vector, each with
// its own inputs. While they do, the first one's register holds the sums of both.
template <class Dot>
struct HalfLast : Dot {
  using S = typename Dot::Simd;
  using Lanes = typename Dot::Lanes;
  static constexpr int kSlice = Dot::kDepth;

  // Changes between that order and the usual one, either way.
  template <int Rows, int Vectors>
  FQ_INLINE static void reorder(Lanes (&sums)[Rows][Vectors]) {
    simd::unroll<Rows / 2>([&](int pair) FQ_INLINE_LAMBDA {
      S::exchange_halves(sums[2 * pair][Vectors - 1], sums[2 * pair + 1][Vectors - 1]);
    });
  }

  template <int Rows, int Vectors>
  FQ_INLINE static void add_step(Lanes (&sums)[Rows][Vectors],
                                 const std::byte* const (&pixels)[Rows], int64_t step,
                                 const std::byte* weights) {
    using namespace simd;
    static_assert(Rows % 2 == 0);
    constexpr int kLast = Vectors - 1;
    Lanes weight[Vectors];
    unroll<kLast>([&](int v)
                      FQ_INLINE_LAMBDA { weight[v] = load<Lanes>(weights + v * S::kBytes); });
    weight[kLast] = S::load_half_twice(weights + kLast * S::kBytes);
    unroll<Rows / 2>([&](int pair) FQ_INLINE_LAMBDA {
      Lanes inputs[2];
      unroll<2>([&](int i) FQ_INLINE_LAMBDA {
        inputs[i] = in_register(splat<Lanes>(load<int32_t>(pixels[2 * pair + i] + step)));
        unroll<kLast>([&](int v) FQ_INLINE_LAMBDA {
          sums[2 * pair + i][v] = Dot::add(sums[2 * pair + i][v], inputs[i], weight[v]);
        });
      });
      Lanes& shared = sums[2 * pair][kLast];
      shared = Dot::add(shared, S::blend_halves(inputs[0], inputs[1]), weight[kLast]);
    });
  }
};

// Adds the pairs of byte products of Run steps in 16 bits, and only then widens. If the positive
// weights that share a 16-bit lane sum to at most 128, and so do the negative ones, every partial
// sum lies within 255 * 128 = 32640. Packing checks that.
template <class S, int Run>
struct PairDot : ByteDot<S> {
  static_assert(Run == 1 || Run == 2 || Run == 4);
  static constexpr const char* kName = Run == 1 ? "pairs1" : (Run == 2 ? "pairs2" : "pairs4");
  static constexpr int kRun = Run;
  using Lanes = typename S::I32;

  FQ_INLINE static typename S::I16 pairs(Lanes input, Lanes weight) {
    return S::multiply_byte_pairs(input, weight);
  }
  FQ_INLINE static Lanes add_pairs(Lanes sum, typename S::I16 pairs) {
    return S::dot_words(sum, simd::as<Lanes>(pairs), simd::splat<Lanes>(0x00010001));
  }
};

}  // namespace fused_quant::kernels
