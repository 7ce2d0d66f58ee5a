#include "ops/window/tile_shape.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/tasks.h"

namespace fused_quant {
namespace {

using kernels::kLongestTile;

enum WindowAxis : uint8_t { kBatch, kChannels, kDepth, kHeight, kWidth };

constexpr int64_t kWorkerBytes = 64 * int64_t{1024};
constexpr int64_t kTasksPerWorker = 2;

// Sizes or strides of [N?, C, *spatial], with `absent` for the axes that are not there.
PerWindowAxis spread(const Dims& values, int64_t spatial_axes, int64_t absent) {
  PerWindowAxis result;
  result.fill(absent);
  const auto spatial = values.end() - spatial_axes;
  std::copy_backward(spatial, values.end(), result.end());
  std::copy_backward(values.begin(), spatial, result.begin() + kDepth);
  return result;
}

WindowTensor describe(const Tensor& tensor, int64_t spatial_axes) {
  WindowTensor result{element_size(tensor.dtype), spread(tensor.strides, spatial_axes, 0)};
  for (int64_t& stride : result.strides) stride *= result.element_bytes;
  return result;
}

// Planar images are only planes, so a batch of few channels can still fill the lanes.
void merge_batch_into_channels(TileShape& shape) {
  const int64_t channels = shape.sizes[kChannels];
  const auto continues = [channels](const WindowTensor& tensor) {
    return tensor.strides[kBatch] == channels * tensor.strides[kChannels];
  };
  if (channels > 1 && !std::ranges::all_of(shape.tensors, continues)) return;
  if (channels == 1) {
    for (WindowTensor& tensor : shape.tensors) tensor.strides[kChannels] = tensor.strides[kBatch];
  }
  shape.sizes[kChannels] *= shape.sizes[kBatch];
  shape.sizes[kBatch] = 1;
}

// Interpolation has a kernel for planes, which needs no transposition.
bool suits_planes(const WindowProblem& problem, const TileShape& shape) {
  const auto& [depth, height, width] = problem.axes;
  if (problem.reduction != Reduction::bilinear || width.input_size > kMaxGeometry) return false;
  const auto has_adjacent_columns = [](const WindowTensor& tensor) {
    return tensor.strides[kWidth] == tensor.element_bytes;
  };
  // A much smaller input may as well be read one value at a time.
  const bool small_input =
      height.input_size * width.input_size * 16 <= height.output_size * width.output_size;
  constexpr int64_t kEnoughColumns = 32;
  return (small_input || has_adjacent_columns(shape.tensors[0])) &&
         has_adjacent_columns(shape.tensors[1]) &&
         width.output_size >= std::min(kEnoughColumns, shape.sizes[kChannels]);
}

// Brings the task count and the workspace up to date with the tile.
void lay_out(const WindowProblem& problem, TileShape& shape) {
  const auto& [depth, height, width] = problem.axes;
  const PerWindowAxis& tile = shape.tile;
  const int64_t source_elements =
      tile[kChannels] * depth.reach(1) * height.reach(tile[kHeight]) * width.reach(tile[kWidth]);
  WorkspaceLayout layout;
  for (WindowTensor& tensor : shape.tensors) {
    if (!tensor.staged) continue;
    const int64_t elements = &tensor == shape.tensors.data()
                                 ? source_elements + kCacheLine
                                 : tile[kChannels] * tile[kHeight] * tile[kWidth];
    tensor.staging_offset = layout.reserve(elements * tensor.element_bytes);
  }
  if (problem.reduction == Reduction::bilinear) {
    const int64_t channels = shape.by_planes ? 1 : tile[kChannels];
    const int64_t floats = 2 * kernels::interpolated_row_floats(channels * tile[kWidth]) +
                           kernels::interpolated_row_floats(channels * width.reach(tile[kWidth]));
    shape.scratch_offset = layout.reserve(floats * int64_t{sizeof(float)});
  }
  shape.worker_bytes = layout.size();
  shape.tasks = 1;
  for (size_t axis = 0; axis < kWindowAxes; ++axis) {
    shape.tasks *= ceil_div(shape.sizes[axis], tile[axis]);
  }
}

double estimate_cycles(const WindowProblem& problem, const TileShape& shape) {
  const int64_t pixel_bytes = shape.sizes[kChannels] * shape.tensors[0].element_bytes;
  double registers = static_cast<double>(shape.sizes[kBatch] * ceil_div(pixel_bytes, kCacheLine));
  double taps = 1;
  for (const AxisMap& axis : problem.axes) {
    registers *= static_cast<double>(axis.output_size);
    taps *= static_cast<double>(axis.most_taps());
  }
  const double cycles_per_tap = (shape.tensors[0].staged ? 4 : 2) * (problem.indices ? 4 : 1);
  return registers * (taps * cycles_per_tap + 8);
}

}  // namespace

TileShape choose_tile_shape(const WindowProblem& problem, const Tensor& inp,
                            std::span<const Tensor> outputs, int threads) {
  TileShape shape{.sizes = spread(outputs[0].sizes, problem.spatial_axes, 1)};
  shape.tensors.push_back(describe(inp, problem.spatial_axes));
  for (const Tensor& out : outputs) shape.tensors.push_back(describe(out, problem.spatial_axes));
  merge_batch_into_channels(shape);
  shape.by_planes = suits_planes(problem, shape);
  for (WindowTensor& tensor : shape.tensors) {
    tensor.staged = !shape.by_planes && shape.sizes[kChannels] > 1 &&
                    tensor.strides[kChannels] != tensor.element_bytes;
  }
  shape.workers = useful_workers(threads, estimate_cycles(problem, shape));
  shape.tile = {1, shape.sizes[kChannels], 1, std::min(shape.sizes[kHeight], kLongestTile),
                std::min(shape.sizes[kWidth], kLongestTile)};
  lay_out(problem, shape);

  // Halves one side of the tile, in multiples of `least`, for as long as `wanted` holds.
  const auto shrink = [&](WindowAxis axis, int64_t least, const auto& wanted) {
    while (shape.tile[axis] > least && wanted()) {
      shape.tile[axis] = round_up(ceil_div(shape.tile[axis], 2), least);
      lay_out(problem, shape);
    }
  };
  const int64_t line_of_channels = kCacheLine / shape.tensors[0].element_bytes;
  const auto too_large = [&] { return shape.worker_bytes > kWorkerBytes; };
  const bool stages = std::ranges::any_of(shape.tensors, &WindowTensor::staged);
  // Smaller tiles of pixels read more of their neighbours' inputs, so channels go first. Without
  // staging, though, a pixel's channels are best kept together.
  if (stages) {
    shrink(kChannels, line_of_channels, too_large);
    shrink(kHeight, 4, too_large);
  }
  shrink(kWidth, 16, too_large);
  shrink(kChannels, line_of_channels, too_large);

  const auto too_few = [&] {
    return shape.workers > 1 && shape.tasks < shape.workers * kTasksPerWorker;
  };
  if (shape.by_planes) shrink(kChannels, 1, too_few);
  shrink(kHeight, 1, too_few);
  shrink(kChannels, line_of_channels, too_few);
  return shape;
}

}  // namespace fused_quant
