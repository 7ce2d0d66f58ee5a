// Seeded random tensors, with any layout, against guard pages.
#pragma once

#include <algorithm>
#include <deque>
#include <initializer_list>
#include <numeric>
#include <random>

#include "base/elements.h"
#include "base/layout.h"
#include "fused_quant/fused_quant.h"
#include "guarded.h"
#include "reference/convolution.h"

namespace fused_quant::testing {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included. Not a std distribution, so that every standard library agrees.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  double real(double low, double high) {
    return low + (high - low) * 0x1p-53 * static_cast<double>(engine_() >> 11);
  }
  bool chance(double probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  // Mostly contiguous or with `channel` innermost; sometimes permuted, sliced or reversed.
  Dims strides(const Dims& sizes, int64_t channel) {
    Dims order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    if (!sizes.empty() && chance(0.65))
      std::rotate(order.begin() + channel, order.begin() + channel + 1, order.end());
    const bool odd = chance(0.2);
    for (int64_t i = std::ssize(order) - 1; odd && i > 0; --i) {
      if (chance(0.3)) std::swap(order[i], order[between(0, i)]);
    }
    Dims result(sizes.size());
    int64_t stride = odd && chance(0.2) ? 2 : 1;
    for (size_t i = order.size(); i-- > 0;) {
      result[order[i]] = odd && chance(0.1) ? -stride : stride;
      stride *= std::max<int64_t>(sizes[order[i]], 1) + (odd && chance(0.4) ? between(1, 5) : 0);
    }
    return result;
  }

  // Gives a tensor memory that lasts as long as this object, and returns all of it.
  std::span<std::byte> allocate(Tensor& tensor) {
    const ByteSpan span = byte_span(tensor);
    const std::span<std::byte> bytes = memory_.emplace_back(span.size(), chance(0.7)).bytes();
    tensor.data = bytes.data() - span.begin;
    return bytes;
  }

  template <class Generate>
  Tensor tensor(DType dtype, const Dims& sizes, int64_t channel, const Generate& generate) {
    Tensor result{dtype, sizes, strides(sizes, channel)};
    allocate(result);
    reference::for_each_element(sizes,
                                [&](const Dims& index) { write(result, index, generate()); });
    return result;
  }

  static void write(const Tensor& tensor, const Dims& index, double value) {
    const int64_t offset =
        std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
    visit(tensor.dtype, [&]<class T>(TypeTag<T>) {
      T& element = const_cast<T*>(static_cast<const T*>(tensor.data))[offset];
      if constexpr (std::is_same_v<T, Float16>) {
        element = Float16::from(static_cast<float>(value));
      } else if constexpr (std::is_same_v<T, BFloat16>) {
        const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
        element.bits = static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
      } else {
        element = static_cast<T>(value);
      }
    });
  }

 private:
  std::mt19937_64 engine_;
  std::deque<Guarded> memory_;
};

}  // namespace fused_quant::testing
