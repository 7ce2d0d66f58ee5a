#include "ops/boxed/reader.h"

#include <utility>

#include "base/elements.h"
#include "ops/boxed/tensors.h"
#include "ops/validate.h"

namespace fused_quant {
namespace {

// An expanded tensor can claim any length, and no real axis has more qparams than this.
constexpr int64_t kMaxQParams = int64_t{1} << 28;

// The elements of a scale or zero-point tensor, which has at most one axis longer than 1.
template <class T>
Result<std::vector<T>> read_values(std::string_view role, const Tensor& tensor) {
  FQ_TRY(check_tensor(role, tensor));
  const int64_t count = tensor.numel();
  FQ_REQUIRE(count > 0, role, " has no elements");
  FQ_REQUIRE_AS(unsupported, count <= kMaxQParams, role, " has ", count, " elements; the most is ",
                kMaxQParams);
  FQ_REQUIRE(tensor.data != nullptr, role, " has elements, but its data is null");
  const std::optional<int64_t> stride = vector_stride(tensor);
  FQ_REQUIRE(stride, role, " must have one element or run along one axis, but its sizes are ",
             tensor.sizes);
  std::vector<T> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = read_element<T>(tensor.dtype, tensor.data, i * *stride);
  }
  return values;
}

Status read_qparams(std::string_view role, const Tensor& scale,
                    const std::optional<Tensor>& zero_point, QParams& qparams) {
  FQ_REQUIRE_AS(invalid_type, scale.dtype == DType::float32 || scale.dtype == DType::float64, role,
                "_scale must be float32 or float64, got ", scale.dtype);
  FQ_ASSIGN(qparams.scale, read_values<float>(join(role, "_scale"), scale));
  if (!zero_point) return {};
  FQ_REQUIRE_AS(invalid_type, !is_floating(zero_point->dtype), role,
                "_zero_point must have an integer dtype, got ", zero_point->dtype);
  FQ_ASSIGN(qparams.zero_point, read_values<int64_t>(join(role, "_zero_point"), *zero_point));
  return {};
}

}  // namespace

const Argument& ArgumentReader::take() {
  static const Argument kNone;
  if (position_ == arguments_.size()) {
    record(failure(Code::invalid_argument, "too few arguments: got ", arguments_.size()));
    return kNone;
  }
  return arguments_[position_++];
}

ArgumentReader::Block ArgumentReader::block(std::string_view role) {
  const auto scale = optional<Tensor>(join(role, "_scale"));
  const auto zero_point = optional<Tensor>(join(role, "_zero_point"));
  Block block{.dtype = next<DType>(join(role, "_dtype"))};
  QParams qparams{.quant_min = optional<int64_t>(join(role, "_quant_min")),
                  .quant_max = optional<int64_t>(join(role, "_quant_max"))};
  qparams.axis = optional<int64_t>(join(role, "_axis"));
  if (scale) {
    record(read_qparams(role, *scale, zero_point, qparams));
    block.qparams = std::move(qparams);
  }
  return block;
}

Operand ArgumentReader::operand(std::string_view role, Tensor tensor) {
  auto [qparams, dtype] = block(role);
  const bool stored_as_integers = qparams.quantized() && !is_floating(tensor.dtype);
  if (stored_as_integers && !is_floating(dtype) && dtype != tensor.dtype) {
    record(failure(Code::invalid_type, role, "_dtype must be a float type or ", tensor.dtype,
                   ", which is the dtype of ", role, ", got ", dtype));
  }
  return {std::move(tensor), std::move(qparams)};
}

Output ArgumentReader::output() {
  auto [qparams, dtype] = block("out");
  return {dtype, std::move(qparams), out_strides(0)};
}

std::optional<Dims> ArgumentReader::out_strides(size_t result) const {
  return result < options_.out_strides.size() ? options_.out_strides[result] : std::nullopt;
}

Status ArgumentReader::finish() const {
  FQ_TRY(status_);
  FQ_REQUIRE(position_ == arguments_.size(), "too many arguments: expected ", position_, ", got ",
             arguments_.size());
  return {};
}

void ArgumentReader::refuse(std::string_view role) {
  static constexpr std::array<std::string_view, std::variant_size_v<Argument>> kKinds = {
      "None",       "a tensor", "a list of tensors",  "a dtype",          "a bool",
      "an integer", "a float",  "a list of integers", "a list of floats", "a string"};
  if (!status_.ok()) return;
  record(
      failure(Code::invalid_type, role, " cannot be ", kKinds[arguments_[position_ - 1].index()]));
}

void ArgumentReader::record(Status status) {
  if (status_.ok()) status_ = std::move(status);
}

}  // namespace fused_quant
