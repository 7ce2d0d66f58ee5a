#include "ops/encoding.h"

#include <algorithm>
#include <limits>

#include "base/elements.h"

namespace fused_quant {

kernels::ByteFormat Encoding::byte_format() const {
  const int32_t flip = dtype == DType::int8 ? 128 : 0;
  const auto flipped = [flip](int32_t value) { return static_cast<uint8_t>(value + flip); };
  return {flipped(0), flipped(quantization.zero_point()), flipped(quantization.min),
          flipped(quantization.max)};
}

Encoding Encoding::unclamped() const {
  Encoding result = *this;
  if (quantization.quantized) {
    result.quantization.min = static_cast<int32_t>(range_of(dtype).min);
    result.quantization.max = static_cast<int32_t>(range_of(dtype).max);
  }
  return result;
}

bool Encoding::keeps(const Encoding& source) const { return *this == source.unclamped(); }

float reciprocal_of(float scale) { return std::min(1 / scale, std::numeric_limits<float>::max()); }

}  // namespace fused_quant
