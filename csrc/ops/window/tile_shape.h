// Cutting a window operator into tiles that fit the cache and keep every thread busy.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/window/windowed.h"

namespace fused_quant {

// Batch, channels, depth, height and width.
constexpr size_t kWindowAxes = 5;
using PerWindowAxis = std::array<int64_t, kWindowAxes>;

struct WindowTensor {
  int64_t element_bytes = 0;
  PerWindowAxis strides{};  // In bytes.
  bool staged = false;
  int64_t staging_offset = 0;
};

struct TileShape {
  std::vector<WindowTensor> tensors;  // The input, then the outputs.
  PerWindowAxis sizes{};              // Of the outputs.
  PerWindowAxis tile{};               // One image and one depth.
  bool by_planes = false;             // Whether lanes run along rows rather than channels.
  int64_t tasks = 0;
  int workers = 1;
  int64_t scratch_offset = 0;
  int64_t worker_bytes = 0;
};

// The outputs are not empty.
TileShape choose_tile_shape(const WindowProblem& problem, const Tensor& inp,
                            std::span<const Tensor> outputs, int threads);

}  // namespace fused_quant
