// Small integer helpers, safe to use in code compiled for any instruction set.
#pragma once

#include <cstdint>
#include <limits>

// A function that is always inlined leaves no copy for the linker to share between instruction
// sets. Everything that kernels call is either this or a template over the traits.
#define FQ_INLINE [[gnu::always_inline]] inline
#define FQ_INLINE_LAMBDA __attribute__((always_inline))
// For code that runs only when planning, beside code that runs every time. It is made small.
#define FQ_PLANNING [[gnu::cold]]

namespace fused_quant {

constexpr int64_t kCacheLine = 64;

// For a >= 0 and b > 0.
FQ_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
FQ_INLINE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
// For any a, and b > 0.
FQ_INLINE constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

// For a, b >= 0. Sticks at the largest int64, so one comparison can check a whole product.
FQ_INLINE constexpr int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<int64_t>::max() : product;
}

}  // namespace fused_quant
