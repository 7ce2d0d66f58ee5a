// The C++ type behind each DType, and reading one element of any of them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/arithmetic.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

struct Float16 {
#if defined(__aarch64__)
  using Native = __fp16;  // GCC 12 has no _Float16 in C++ here.
#else
  using Native = _Float16;
#endif

  uint16_t bits;

  FQ_INLINE static Float16 from(float value) {
    return {std::bit_cast<uint16_t>(static_cast<Native>(value))};
  }
  FQ_INLINE explicit operator float() const {
    return static_cast<float>(std::bit_cast<Native>(bits));
  }
};

struct BFloat16 {
  uint16_t bits;

  FQ_INLINE explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
};

template <class T>
using TypeTag = std::type_identity<T>;

// Calls body(TypeTag<T>{}) for a type that operators store: any but uint32 and the 64-bit ones.
template <class Body>
FQ_INLINE constexpr auto visit_stored(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::int8:
      return body(TypeTag<int8_t>{});
    case DType::uint8:
      return body(TypeTag<uint8_t>{});
    case DType::int16:
      return body(TypeTag<int16_t>{});
    case DType::uint16:
      return body(TypeTag<uint16_t>{});
    case DType::int32:
      return body(TypeTag<int32_t>{});
    case DType::float16:
      return body(TypeTag<Float16>{});
    case DType::bfloat16:
      return body(TypeTag<BFloat16>{});
    default:
      return body(TypeTag<float>{});
  }
}

template <class Body>
FQ_INLINE constexpr auto visit(DType dtype, Body&& body) {
  if (dtype == DType::int64) return body(TypeTag<int64_t>{});
  if (dtype == DType::uint32) return body(TypeTag<uint32_t>{});
  if (dtype == DType::uint64) return body(TypeTag<uint64_t>{});
  if (dtype == DType::float64) return body(TypeTag<double>{});
  return visit_stored(dtype, body);
}

// Calls body(TypeTag<T>{}) for the unsigned integer of 1, 2, 4 or 8 bytes.
template <class Body>
FQ_INLINE constexpr auto visit_unsigned(int64_t bytes, Body&& body) {
  if (bytes == 1) return body(TypeTag<uint8_t>{});
  if (bytes == 2) return body(TypeTag<uint16_t>{});
  if (bytes == 4) return body(TypeTag<uint32_t>{});
  return body(TypeTag<uint64_t>{});
}

// The element at `index` of a possibly unaligned array of T, converted to To.
template <class To, class T>
FQ_INLINE To element_as(const void* data, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + index * int64_t{sizeof(T)}, sizeof(T));
  if constexpr (std::is_class_v<T>) {
    return static_cast<To>(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class To>
To read_element(DType dtype, const void* data, int64_t index) {
  return visit(dtype, [&]<class T>(TypeTag<T>) { return element_as<To, T>(data, index); });
}

struct IntegerRange {
  int64_t min;
  int64_t max;
};

// The values of an integer type.
IntegerRange range_of(DType dtype);

}  // namespace fused_quant
