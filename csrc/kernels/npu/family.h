// Kernels for the arithmetic that TOSA and Ascend NPUs prescribe.
#pragma once

#include <cstdint>

#include "fused_quant/ascend.h"
#include "fused_quant/tensor.h"
#include "kernels/convolution/table.h"
#include "kernels/window/family.h"

namespace fused_quant::kernels {

constexpr int64_t kInt48Max = (int64_t{1} << 47) - 1;

// Each kernel uses the fields that its formula names.
struct MapSettings {
  DType inputs[3];
  DType output;
  int32_t input_zp;
  int32_t output_zp;
  int32_t min;
  int32_t max;
  int32_t multiplier;
  int32_t shift;
  bool round;  // For a rescale, whether to round twice.
  const int16_t* table;
  ascend::RoundMode round_mode;
  DType precision;
};

// `count` adjacent elements of each tensor.
struct MapRun {
  void* output;
  const void* inputs[3];
  int64_t count;
};

// From a convolution's sums to its results.
struct SumSettings {
  MapSettings rescale;
  // From the panel's first channel, with a panel of slack. Null to keep the sums as they are.
  const int32_t* multiplier;
  const int32_t* shift;
  int64_t limit;  // Sums saturate at this and at ~limit.
};

struct NpuKernels {
  // Returns whether the inputs were valid.
  using Map = bool (*)(const MapSettings&, const MapRun&);

  Map rescale;  // Multipliers and shifts are inputs 1 and 2, if the run has them.
  Map clamp;
  Map negate;
  Map multiply;
  Map shift_right;
  Map interpolate;
  Map join_bytes;                // 256 * input 0 + input 1, in int48.
  Map scale_to_bytes;            // The scale and offset are inputs 1 and 2.
  Map scale_to_bytes_uniformly;  // It reads only their first elements.
  void (*finish_sums)(const SumSettings&, const FinishJob&);
  // The source is int8 if WindowSettings says that it is bytes, and otherwise int16.
  WindowKernels::Function maximum;
  WindowKernels::Function average;
  WindowKernels::Function bilinear;  // Span::weight is in units of 1 / Span::divisor.
};

}  // namespace fused_quant::kernels
