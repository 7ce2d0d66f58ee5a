#include "ops/npu/checks.h"

#include <algorithm>
#include <string>

#include "kernels/npu/family.h"

namespace fused_quant::tosa {

Status check_input(std::string_view role, const Tensor& tensor, std::initializer_list<DType> dtypes,
                   int64_t rank) {
  FQ_TRY(check_tensor(role, tensor));
  if (std::ranges::find(dtypes, tensor.dtype) == dtypes.end()) {
    std::string allowed;
    for (const DType dtype : dtypes) allowed += join(allowed.empty() ? "" : " or ", dtype);
    return failure(Code::invalid_type, "the dtype of ", role, " must be ", allowed, ", got ",
                   tensor.dtype);
  }
  FQ_REQUIRE(rank == kAnyRank || tensor.rank() == rank, role, " must have ", rank,
             " axes, got sizes ", tensor.sizes);
  return {};
}

Status check_range(std::string_view role, int64_t value, IntegerRange range) {
  FQ_REQUIRE(value >= range.min && value <= range.max, role, " must be between ", range.min,
             " and ", range.max, ", got ", value);
  return {};
}

Status check_range(std::string_view role, const Dims& values, IntegerRange range) {
  for (const int64_t value : values) FQ_TRY(check_range(role, value, range));
  return {};
}

Status check_zero_point(std::string_view role, int64_t zero_point, DType dtype) {
  if (element_size(dtype) == 1) return check_range(role, zero_point, range_of(dtype));
  const bool unsigned_words = dtype == DType::uint16;
  FQ_REQUIRE(zero_point == 0 || (unsigned_words && zero_point == 32768), role, " must be 0",
             unsigned_words ? " or 32768" : "", " for ", dtype, ", got ", zero_point);
  return {};
}

Result<Tensor> check_result(DType dtype, const Dims& sizes) {
  Tensor result = contiguous(dtype, sizes);
  FQ_TRY(check_tensor("output", result));
  return result;
}

Result<int64_t> count_windows(int64_t padded_size, int64_t span, int64_t stride, int64_t axis) {
  FQ_REQUIRE(padded_size >= span, "the kernel spans ", span, " on axis ", axis,
             ", but input has only ", padded_size, " there with its pad");
  FQ_REQUIRE((padded_size - span) % stride == 0, "stride ", stride, " must exactly divide ",
             padded_size - span, ": on axis ", axis, ", input has ", padded_size,
             " with its pad, and the kernel spans ", span);
  return (padded_size - span) / stride + 1;
}

CheckedOperand unscaled(const Tensor& tensor, int64_t zero_point) {
  const IntegerRange range = range_of(std::min(tensor.dtype, DType::int32));
  return {tensor,
          {.quantized = true,
           .zero_points = {static_cast<int32_t>(zero_point)},
           .min = static_cast<int32_t>(range.min),
           .max = static_cast<int32_t>(range.max)}};
}

DType sum_type(DType input) { return input == DType::int8 ? DType::int32 : DType::int64; }

IntegerRange sum_range(DType input) {
  return input == DType::int8 ? range_of(DType::int32)
                              : IntegerRange{~kernels::kInt48Max, kernels::kInt48Max};
}

}  // namespace fused_quant::tosa
