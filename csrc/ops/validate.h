// The checks that every operator makes of its tensors and qparams, and their checked forms.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "fused_quant/plan.h"

namespace fused_quant {

constexpr int64_t kMaxRank = 8;
constexpr int64_t kNoAxis = -1;

// Checked qparams. A float tensor has scale 1 and zero point 0.
struct Quantization {
  bool quantized = false;
  int64_t axis = kNoAxis;                  // kNoAxis unless the values really differ along one.
  std::vector<float> scales = {1};         // One element if they are all equal.
  std::vector<int32_t> zero_points = {0};  // The same.
  int32_t min = 0;
  int32_t max = 0;

  bool per_tensor() const { return axis == kNoAxis; }
  // At an index along `axis`.
  float scale(int64_t index = 0) const { return scales[scales.size() == 1 ? 0 : index]; }
  int32_t zero_point(int64_t index = 0) const {
    return zero_points[zero_points.size() == 1 ? 0 : index];
  }
  // The per-tensor qparams of the slice at `index`.
  Quantization at(int64_t index) const {
    return {quantized, kNoAxis, {scale(index)}, {zero_point(index)}, min, max};
  }
  QParams qparams() const;

  bool operator==(const Quantization&) const = default;
};

// A tensor of a stored type, whose byte offsets all lie within kMaxBytes. So do its strides, even
// those of axes with one element.
struct CheckedOperand {
  Tensor tensor;
  Quantization quantization;
};

// `role` is the argument's name in the schema, for messages.
Status check_tensor(std::string_view role, const Tensor& tensor);
Result<CheckedOperand> check_operand(std::string_view role, const Operand& operand);
// The same for a tensor whose data planning reads.
Result<CheckedOperand> check_constant(std::string_view role, const Operand& operand);
// `channels_last` picks the strides if the caller gave none.
Result<CheckedOperand> check_output(const Output& out, const Dims& sizes, bool channels_last);

Result<Isa> check_options(const PlanOptions& options);

// An axis in [-rank, rank), counted from the front.
Result<int64_t> check_axis(std::string_view role, int64_t axis, int64_t rank);

// No stride, padding, dilation or window is larger, so products of two of them fit int64.
constexpr int64_t kMaxGeometry = (int64_t{1} << 31) - 1;

// A list with one value per axis or one for all, expanded. Each is in [least, kMaxGeometry].
Result<Dims> check_per_axis(std::string_view role, const Dims& values, int64_t axes, int64_t least);

}  // namespace fused_quant
