// TOSA's ways to end a convolution or a matrix product.
#pragma once

#include <optional>

#include "fused_quant/tosa.h"
#include "ops/convolution/integer_result.h"

namespace fused_quant::tosa {

// A contiguous result that holds the sums of products of `input` values, rescaled if so asked.
Result<convolution::IntegerOutput> make_output(DType input, const Dims& sizes,
                                               const std::optional<Rescale>& rescale,
                                               const PlanOptions& options);

}  // namespace fused_quant::tosa
