#include "base/elements.h"

#include <array>
#include <limits>

namespace fused_quant {

std::string_view name(DType dtype) {
  static constexpr std::array<std::string_view, 12> kNames = {
      "int8",   "uint8",  "int16",   "uint16",   "int32",   "int64",
      "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};
  const auto index = static_cast<size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "an unknown type";
}

int64_t element_size(DType dtype) {
  return visit(dtype, []<class T>(TypeTag<T>) { return int64_t{sizeof(T)}; });
}

bool is_floating(DType dtype) { return dtype >= DType::float16 && dtype <= DType::float64; }

IntegerRange range_of(DType dtype) {
  return visit(dtype, []<class T>(TypeTag<T>) {
    constexpr bool kNarrow = std::is_integral_v<T> && sizeof(T) < sizeof(int64_t);
    using Limits = std::numeric_limits<std::conditional_t<kNarrow, T, int64_t>>;
    return IntegerRange{Limits::min(), Limits::max()};
  });
}

}  // namespace fused_quant
