// Convolution and the operators that share its kernels:
// quantize(conv(dequantize(inp), dequantize(weight), dequantize(bias))).
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

enum class WeightForm : uint8_t {
  convolution,    // inp [N?, C, *spatial], weight [C_out, C_in / groups, *kernel]
  channels_last,  // inp [N?, *spatial, C], weight [C_out, *kernel, C_in / groups]
  transposed,     // inp [N?, C, *spatial], weight [C_in, C_out / groups, *kernel]
  linear,         // inp [*, C], weight [C_out, C_in]; the geometry is ignored
};

// Each list has one value per spatial axis, or one for all.
struct ConvolutionOptions {
  WeightForm form = WeightForm::convolution;
  Dims stride = {1};
  Dims padding = {0};  // Or a (before, after) pair per axis.
  Dims dilation = {1};
  Dims output_padding = {0};  // Transposed only.
  int64_t groups = 1;
};

enum class Ownership : uint8_t {
  copy,
  borrow,  // The caller keeps the tensor alive and unchanged for as long as plans are being made.
};

class PreparedWeights;

// Checked weights. Each kernel's packed form is made by the first plan that needs it, and then
// shared by all. Thread-safe and cheap to copy.
class Weights {
 public:
  static Result<Weights> prepare(const Operand& weight, const ConvolutionOptions& options = {},
                                 Ownership ownership = Ownership::copy);

  // Whether `weight` has this type, shape and strides, and the same bytes as the copy held.
  bool matches(const Tensor& weight, const Threads& threads = {}) const;
  // Memory held at present, packed forms included.
  size_t bytes() const;

  const PreparedWeights& prepared() const { return *prepared_; }

 private:
  explicit Weights(std::shared_ptr<const PreparedWeights> prepared)
      : prepared_(std::move(prepared)) {}

  std::shared_ptr<const PreparedWeights> prepared_;
};

// Any form of weights. The plan's one input is `inp`; the bias is read now.
Result<Plan> plan_convolution(const Operand& inp, const Weights& weights,
                              const std::optional<Operand>& bias, const Output& out,
                              const PlanOptions& options = {});

// [B, M, K] x [B, K, N]. Both operands are inputs of the plan.
Result<Plan> plan_bmm(const Operand& inp, const Operand& other, const Output& out,
                      const PlanOptions& options = {});

// The names that PlanOptions::kernel takes on an instruction set. Forcing one that cannot give
// the exact result for the arguments at hand is Code::unsupported.
std::vector<std::string> convolution_kernels(Isa isa);

}  // namespace fused_quant
