// The checks that TOSA's operators share, and the forms in which they hand tensors to the core.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "base/elements.h"
#include "base/errors.h"
#include "ops/operation.h"
#include "ops/validate.h"

namespace fused_quant::tosa {

constexpr int64_t kAnyRank = -1;

Status check_input(std::string_view role, const Tensor& tensor, std::initializer_list<DType> dtypes,
                   int64_t rank = kAnyRank);
Status check_range(std::string_view role, int64_t value, IntegerRange range);
Status check_range(std::string_view role, const Dims& values, IntegerRange range);
// Free for 8 bits, 0 or 32768 for uint16, and otherwise 0.
Status check_zero_point(std::string_view role, int64_t zero_point, DType dtype);

// A contiguous result.
Result<Tensor> check_result(DType dtype, const Dims& sizes);

// The outputs of a window that covers `span` inputs. Its steps must end exactly at the far edge.
Result<int64_t> count_windows(int64_t padded_size, int64_t span, int64_t stride, int64_t axis);

// An integer tensor whose values, less the zero point, stand for themselves.
CheckedOperand unscaled(const Tensor& tensor, int64_t zero_point = 0);

// The accumulator of a product of such inputs: int32 for int8, and int48 for int16.
DType sum_type(DType input);
IntegerRange sum_range(DType input);

}  // namespace fused_quant::tosa
