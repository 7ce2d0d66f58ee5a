// Elementwise operators from bytes to bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/elementwise/family.h"
#include "ops/operation.h"

namespace fused_quant {

// values[b] is the result for the byte b, whether the tensor is signed or not.
std::shared_ptr<const Operation> make_byte_table(std::span<const uint8_t, 256> values,
                                                 const Tensor& inp, const Tensor& out, Isa isa,
                                                 int threads);

// The two inputs broadcast to the output's sizes.
std::shared_ptr<const Operation> make_byte_arithmetic(const kernels::ByteArithmetic& arithmetic,
                                                      std::vector<Tensor> inputs, const Tensor& out,
                                                      Isa isa, int threads);

}  // namespace fused_quant
