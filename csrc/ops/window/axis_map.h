// Which inputs each output takes along one spatial axis, by ATen's rules or by TOSA's.
#pragma once

#include <cstdint>

#include "kernels/window/family.h"

namespace fused_quant {

struct AxisMap {
  enum class Kind : uint8_t {
    sliding,
    adaptive,
    nearest,
    linear,
    rational_nearest,
    rational_linear
  };

  Kind kind = Kind::sliding;
  int64_t input_size = 1;
  int64_t output_size = 1;

  // For sliding windows.
  int64_t kernel_size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool counts_padding = false;

  // For resizing.
  float scale = 0;  // Inputs per output.
  bool aligns_corners = false;
  // For the rational kinds, whose output o lies at (o * stride - padding) / unit.
  int64_t unit = 1;

  kernels::Span at(int64_t output) const;
  // A bound on the distance that this many adjacent outputs' inputs cover.
  int64_t reach(int64_t outputs) const;
  // A bound on the inputs of one output.
  int64_t most_taps() const;
  // Whether some window could step over the whole input.
  bool may_be_empty() const { return padding > 0 && input_size < dilation; }
};

}  // namespace fused_quant
