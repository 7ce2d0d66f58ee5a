// TOSA 1.0's integer operators, bit for bit, with the specification's names and layouts.
//
// int4 is stored as int8 and int48 as int64. Inputs may have any strides; results are contiguous.
// The Tensor arguments are the plan's inputs, except for weights, which planning reads. What the
// specification calls an error fails the planning. docs/tosa.md says what happens where it calls
// the result unpredictable.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "fused_quant/boxed.h"
#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant::tosa {

// inexact_round allows a choice, and gets single rounding.
enum class RoundingMode : uint8_t { single_round, inexact_round, double_round };

// The types uint8 and uint16 stand for the flags input_unsigned and output_unsigned.
struct Rescale {
  Dims multiplier;  // One value, or with per_channel one for each index of the last axis.
  Dims shift;
  int64_t input_zp = 0;
  int64_t output_zp = 0;
  DType output_dtype = DType::int8;
  bool scale32 = true;
  RoundingMode rounding_mode = RoundingMode::single_round;
  bool per_channel = false;
};

Result<Plan> plan_rescale(const Tensor& input, const Rescale& rescale,
                          const PlanOptions& options = {});

struct Scale {
  int32_t multiplier;
  int8_t shift;
};

// The nearest multiplier / 2^shift to `scale`, with a multiplier of 32 bits, or else of 16.
Result<Scale> multiplier_and_shift(double scale, bool scale32 = true);

struct Convolution {
  Dims bias = {0};  // One value, or one per output channel.
  int64_t input_zp = 0;
  int64_t weight_zp = 0;
  Dims pad = {0};  // A (before, after) pair per axis, or one value for all. Also out_pad.
  Dims stride = {1};
  Dims dilation = {1};
  // Applied inside the kernel. Without it the result is the sums: int32, or int48 for int16 input.
  std::optional<Rescale> rescale;
  WeightStore* weights = nullptr;  // If null, the plan packs weights of its own.
};

// input [N, H, W, IC], weight [OC, KH, KW, IC].
Result<Plan> plan_conv2d(const Tensor& input, const Tensor& weight, const Convolution& convolution,
                         const PlanOptions& options = {});
// input [N, D, H, W, IC], weight [OC, KD, KH, KW, IC].
Result<Plan> plan_conv3d(const Tensor& input, const Tensor& weight, const Convolution& convolution,
                         const PlanOptions& options = {});
// input [N, H, W, C], weight [KH, KW, C, M].
Result<Plan> plan_depthwise_conv2d(const Tensor& input, const Tensor& weight,
                                   const Convolution& convolution, const PlanOptions& options = {});
// input [N, H, W, IC], weight [OC, KH, KW, IC]. Negative padding crops, and there is no dilation.
Result<Plan> plan_transpose_conv2d(const Tensor& input, const Tensor& weight,
                                   const Convolution& convolution, const PlanOptions& options = {});

// [N, H, C] x [N, C, W]: int8 to int32, or int16 to int48.
Result<Plan> plan_matmul(const Tensor& a, const Tensor& b, int64_t a_zp, int64_t b_zp,
                         const PlanOptions& options = {});

// Each list may also have one value for all.
struct Pool {
  Dims kernel;
  Dims stride = {1};
  Dims pad = {0};  // Top, bottom, left, right.
};

Result<Plan> plan_avg_pool2d(const Tensor& input, int64_t input_zp, int64_t output_zp,
                             const Pool& pool, const PlanOptions& options = {});
Result<Plan> plan_max_pool2d(const Tensor& input, const Pool& pool,
                             const PlanOptions& options = {});

enum class ResizeMode : uint8_t { nearest, bilinear };

struct Resize {
  Dims scale;  // y_n, y_d, x_n, x_d
  Dims offset = {0, 0};
  Dims border = {0, 0};
  ResizeMode mode = ResizeMode::nearest;  // Bilinear results are int32 or int48, times y_n * x_n.
};

Result<Plan> plan_resize(const Tensor& input, const Resize& resize,
                         const PlanOptions& options = {});

// 256 entries map int8 to int8, and 513 interpolate from int16 to int32.
Result<Plan> plan_table(const Tensor& input1, const Dims& table, const PlanOptions& options = {});
Result<Plan> plan_clamp(const Tensor& input, int64_t min_val, int64_t max_val,
                        const PlanOptions& options = {});
Result<Plan> plan_negate(const Tensor& input1, int64_t input1_zp, int64_t output_zp,
                         const PlanOptions& options = {});
// A (before, after) pair for every axis, from the first.
Result<Plan> plan_pad(const Tensor& input1, const Dims& padding, int64_t pad_const,
                      const PlanOptions& options = {});

// These two broadcast between tensors of equal rank.
Result<Plan> plan_mul(const Tensor& input1, const Tensor& input2, int64_t shift,
                      const PlanOptions& options = {});
// A run fails if input2 has a value that is negative or too large, with the output partly written.
Result<Plan> plan_arithmetic_right_shift(const Tensor& input1, const Tensor& input2, bool round,
                                         const PlanOptions& options = {});

// The operators above in the form that Cache takes, for the Python package.
Result<const Operator*> find_operator(std::string_view name);

}  // namespace fused_quant::tosa
