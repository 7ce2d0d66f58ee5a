// Runs a window kernel over [N?, C, *spatial] tensors with any strides. A tensor whose channels
// are not adjacent is transposed through the workspace, a tile at a time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "kernels/window/family.h"
#include "ops/operation.h"
#include "ops/validate.h"
#include "ops/window/axis_map.h"

namespace fused_quant {

enum class Reduction : uint8_t { maximum, average, bilinear };

struct WindowProblem {
  std::string_view name;
  Reduction reduction;
  int64_t spatial_axes;
  std::array<AxisMap, 3> axes;  // Depth, height and width. With two axes, depth keeps its defaults.
  int64_t divisor = 0;          // Of every average, or 0 for each window's own.
  std::optional<Tensor> indices;
  kernels::WindowKernels::Function kernel = nullptr;  // If given, it replaces the reduction's own.

  // The map of one of the caller's spatial axes.
  AxisMap& axis(int64_t index) { return axes[3 - spatial_axes + index]; }
  const AxisMap& axis(int64_t index) const { return axes[3 - spatial_axes + index]; }
};

// For encodings that the kernels take: see WindowSettings.
std::shared_ptr<const Operation> make_windowed(const WindowProblem& problem,
                                               const CheckedOperand& inp, const CheckedOperand& out,
                                               Isa isa, int threads);

}  // namespace fused_quant
