// How a tensor stores real numbers, apart from its sizes and strides.
#pragma once

#include "fused_quant/tensor.h"
#include "kernels/byte_format.h"
#include "ops/validate.h"

namespace fused_quant {

struct Encoding {
  DType dtype = DType::float32;
  Quantization quantization;

  static Encoding of(const CheckedOperand& operand) {
    return {operand.tensor.dtype, operand.quantization};
  }

  // Whether it is 8-bit with one scale and zero point.
  bool plain_bytes() const { return element_size(dtype) == 1 && quantization.per_tensor(); }
  // For plain bytes.
  kernels::ByteFormat byte_format() const;
  // The same, with the whole range of the type.
  Encoding unclamped() const;
  // Whether converting from `source` leaves every stored value as it is.
  bool keeps(const Encoding& source) const;

  bool operator==(const Encoding&) const = default;
};

// What quantizing multiplies by. It stays finite, so that 0 always becomes the zero point.
float reciprocal_of(float scale);

}  // namespace fused_quant
