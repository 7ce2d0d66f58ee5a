// Vector types, and the operations on them that the compiler derives for every instruction set.
// Arithmetic, comparisons and shifts are the built-in operators; integers wrap (-fwrapv).
// simd/portable.h lists the operations that each instruction set supplies for itself.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace fused_quant::simd {

template <class T, int Count>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent attribute from an alias.
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};

template <class T, int Count>
using Vector = typename VectorOf<T, Count>::Type;

template <int Bytes>
struct Registers {
  static constexpr int kBytes = Bytes;
  static constexpr int kLanes = Bytes / 4;

  using U8 = Vector<uint8_t, Bytes>;
  using I8 = Vector<int8_t, Bytes>;
  using I16 = Vector<int16_t, Bytes / 2>;
  using U16 = Vector<uint16_t, Bytes / 2>;
  using I32 = Vector<int32_t, kLanes>;
  using U32 = Vector<uint32_t, kLanes>;
  using F32 = Vector<float, kLanes>;
};

// Unaligned.
template <class V>
FQ_INLINE V load(const void* source) {
  V value;
  std::memcpy(&value, source, sizeof(V));
  return value;
}

template <class V>
FQ_INLINE void store(void* destination, V value) {
  std::memcpy(destination, &value, sizeof(V));
}

// The same bits as another vector type.
template <class To, class From>
FQ_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

// The same values, lane by lane. Floats are truncated.
template <class To, class From>
FQ_INLINE To convert(From value) {
  return __builtin_convertvector(value, To);
}

template <class V, class T>
FQ_INLINE V splat(T value) {
  // Subtracting zero, unlike adding it, keeps the sign of -0.0 and so compiles to nothing.
  return static_cast<std::remove_cvref_t<decltype(V{}[0])>>(value) - V{};
}

// Both give `b` where either is NaN. They take scalars too.
template <class V>
FQ_INLINE constexpr V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
FQ_INLINE constexpr V max(V a, V b) {
  return a > b ? a : b;
}

// Hides how a pointer or integer was computed. Otherwise the compiler folds it into each address
// that uses it, and runs out of registers.
template <class T>
FQ_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Pins a vector to a register here. Otherwise GCC reorders a tile's additions, and spills it.
template <class V>
FQ_INLINE V in_register(V value) {
#if defined(__AVX512F__)
  asm("" : "+v"(value));
#elif defined(__AVX2__)
  if constexpr (sizeof(V) <= 32) asm("" : "+x"(value));
#elif defined(__aarch64__)
  if constexpr (sizeof(V) <= 16) asm("" : "+w"(value));
#endif
  return value;
}

template <class Body, int... Indices>
FQ_INLINE constexpr void unroll(Body&& body, std::integer_sequence<int, Indices...> /*indices*/) {
  (body(std::integral_constant<int, Indices>{}), ...);
}

// Calls body(i) for each compile-time i in [0, Count), so that arrays stay in registers.
template <int Count, class Body>
FQ_INLINE constexpr void unroll(Body&& body) {
  unroll(body, std::make_integer_sequence<int, Count>{});
}

// Copies `count` < 2 * Piece bytes with fixed-size moves, for processors without byte masks.
template <int Piece>
FQ_INLINE void copy_short(void* destination, const void* source, int64_t count) {
  if (count >= Piece) {
    std::memcpy(destination, source, Piece);
    std::memcpy(static_cast<char*>(destination) + count - Piece,
                static_cast<const char*>(source) + count - Piece, Piece);
  } else if constexpr (Piece > 1) {
    copy_short<Piece / 2>(destination, source, count);
  }
}

// Partial loads and stores through the stack.
template <int Bytes>
struct UnmaskedRegisters : Registers<Bytes> {
  using U8 = typename Registers<Bytes>::U8;

  FQ_INLINE static U8 load_partial(const void* source, int64_t bytes) {
    U8 value{};
    copy_short<Bytes>(&value, source, bytes);
    return value;
  }
  FQ_INLINE static void store_partial(void* destination, U8 value, int64_t bytes) {
    copy_short<Bytes>(destination, &value, bytes);
  }
};

// Traits that can interleave and narrow within 16-byte blocks.
template <class S>
concept MixesInBlocks = requires { S::narrow_blocks_to_bytes; };

}  // namespace fused_quant::simd
