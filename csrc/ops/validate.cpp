#include "ops/validate.h"

#include <algorithm>
#include <cmath>

#include "base/buffer.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"

namespace fused_quant {
namespace {

template <class T>
void shrink_if_uniform(std::vector<T>& values) {
  if (std::ranges::all_of(values, [&](T value) { return value == values.front(); })) {
    values.resize(1);
  }
}

// The axis along which the qparams run.
Result<int64_t> check_lengths(std::string_view role, const QParams& qparams, const Dims& sizes) {
  int64_t axis = kNoAxis;
  if (qparams.axis) {
    FQ_ASSIGN(axis, check_axis(join(role, "_axis"), *qparams.axis, std::ssize(sizes)));
  }
  const auto check = [&](std::string_view field, int64_t length) -> Status {
    if (length <= 1) return {};
    FQ_REQUIRE(axis != kNoAxis, role, field, " has ", length, " elements, but ", role,
               "_axis is not given");
    FQ_REQUIRE(length == sizes[axis], role, field, " has ", length, " elements, but axis ", axis,
               " of ", role, " has size ", sizes[axis]);
    return {};
  };
  FQ_TRY(check("_scale", std::ssize(qparams.scale)));
  FQ_TRY(check("_zero_point", std::ssize(qparams.zero_point)));
  return axis;
}

Result<Quantization> check_qparams(std::string_view role, const QParams& qparams,
                                   const Tensor& tensor) {
  const DType dtype = tensor.dtype;
  if (!qparams.quantized()) {
    FQ_REQUIRE_AS(invalid_type, dtype >= DType::float16 && dtype <= DType::float32, role,
                  "_scale is not given, so the dtype of ", role,
                  " must be float32, float16 or bfloat16, got ", dtype);
    return Quantization{};
  }
  FQ_REQUIRE_AS(invalid_type, dtype <= DType::int32, role, "_scale is given, so the dtype of ",
                role, " must be int8, uint8, int16, uint16 or int32, got ", dtype);
  const IntegerRange range = range_of(dtype);
  const auto check_fits = [&](std::string_view field, int64_t value) -> Status {
    FQ_REQUIRE(value >= range.min && value <= range.max, role, field, " is ", value,
               ", which is outside the range of ", dtype);
    return {};
  };
  const int64_t min = qparams.quant_min.value_or(range.min);
  const int64_t max = qparams.quant_max.value_or(range.max);
  FQ_TRY(check_fits("_quant_min", min));
  FQ_TRY(check_fits("_quant_max", max));
  FQ_REQUIRE(min <= max, role, "_quant_min is ", min, ", above ", role, "_quant_max, ", max);
  FQ_ASSIGN(const int64_t axis, check_lengths(role, qparams, tensor.sizes));
  for (const float scale : qparams.scale) {
    FQ_REQUIRE(std::isfinite(scale) && scale >= 0, role,
               "_scale must be finite and not negative, got ", scale);
  }
  for (const int64_t zero_point : qparams.zero_point) FQ_TRY(check_fits("_zero_point", zero_point));

  Quantization checked{.quantized = true,
                       .scales = qparams.scale,
                       .zero_points = {qparams.zero_point.begin(), qparams.zero_point.end()},
                       .min = static_cast<int32_t>(min),
                       .max = static_cast<int32_t>(max)};
  shrink_if_uniform(checked.scales);
  shrink_if_uniform(checked.zero_points);
  if (checked.scales.size() > 1 || checked.zero_points.size() > 1) checked.axis = axis;
  return checked;
}

}  // namespace

QParams Quantization::qparams() const {
  if (!quantized) return {};
  QParams result{scales, {zero_points.begin(), zero_points.end()}, std::nullopt, min, max};
  if (!per_tensor()) result.axis = axis;
  return result;
}

Status check_tensor(std::string_view role, const Tensor& tensor) {
  FQ_REQUIRE_AS(invalid_type, tensor.dtype <= DType::float64, role, " has an unknown dtype");
  FQ_REQUIRE_AS(unsupported, tensor.rank() <= kMaxRank, role, " has ", tensor.rank(),
                " axes; the most is ", kMaxRank);
  FQ_REQUIRE(tensor.strides.size() == tensor.sizes.size(), role, " has sizes ", tensor.sizes,
             " but strides ", tensor.strides);
  const int64_t limit = kMaxBytes / element_size(tensor.dtype);
  int64_t elements = 1;
  for (const int64_t size : tensor.sizes) {
    FQ_REQUIRE(size >= 0, role, " has a negative size: ", tensor.sizes);
    elements = saturating_mul(elements, std::max<int64_t>(size, 1));
  }
  FQ_REQUIRE(elements <= limit, role, " is too large: its sizes are ", tensor.sizes);
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t stride = tensor.strides[axis];
    FQ_REQUIRE(stride >= -limit && stride <= limit &&
                   saturating_mul(std::abs(stride), tensor.sizes[axis]) <= limit,
               role, " spans too much memory: its strides are ", tensor.strides);
  }
  return {};
}

Result<CheckedOperand> check_operand(std::string_view role, const Operand& operand) {
  FQ_TRY(check_tensor(role, operand.tensor));
  FQ_ASSIGN(Quantization quantization, check_qparams(role, operand.qparams, operand.tensor));
  return CheckedOperand{operand.tensor, std::move(quantization)};
}

Result<CheckedOperand> check_constant(std::string_view role, const Operand& operand) {
  FQ_ASSIGN(CheckedOperand checked, check_operand(role, operand));
  FQ_REQUIRE(operand.tensor.data != nullptr || operand.tensor.numel() == 0, role,
             " has elements, but its data is null");
  return checked;
}

Result<CheckedOperand> check_output(const Output& out, const Dims& sizes, bool channels_last) {
  Tensor tensor{out.dtype, sizes, {}};
  if (out.strides) {
    tensor.strides = *out.strides;
  } else {
    tensor.strides = channels_last ? channels_last_strides(sizes) : contiguous_strides(sizes);
  }
  FQ_TRY(check_tensor("out", tensor));
  FQ_REQUIRE(has_distinct_elements(tensor), "out overlaps itself: it has sizes ", sizes,
             " and strides ", tensor.strides);
  FQ_ASSIGN(Quantization quantization, check_qparams("out", out.qparams, tensor));
  for (const float scale : quantization.scales) {
    FQ_REQUIRE(scale > 0, "out_scale must be positive, got ", scale);
  }
  return CheckedOperand{std::move(tensor), std::move(quantization)};
}

Result<Isa> check_options(const PlanOptions& options) {
  FQ_REQUIRE(options.threads >= 1, "threads must be at least 1, got ", options.threads);
  return options.isa ? find_isa(name(*options.isa)) : default_isa();
}

Result<int64_t> check_axis(std::string_view role, int64_t axis, int64_t rank) {
  FQ_REQUIRE(axis >= -rank && axis < rank, role, " is ", axis, ", but the tensor has ", rank,
             " axes");
  return axis < 0 ? axis + rank : axis;
}

Result<Dims> check_per_axis(std::string_view role, const Dims& values, int64_t axes,
                            int64_t least) {
  FQ_REQUIRE(values.size() == 1 || std::ssize(values) == axes, role,
             " must have one value, or one for each of the ", axes, " spatial axes, got ", values);
  for (const int64_t value : values) {
    FQ_REQUIRE(value >= least && value <= kMaxGeometry, role, " must be between ", least, " and ",
               kMaxGeometry, ", got ", values);
  }
  return values.size() == 1 ? Dims(axes, values[0]) : values;
}

}  // namespace fused_quant
