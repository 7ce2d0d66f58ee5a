#include "ops/window/windowed.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/tasks.h"
#include "ops/copy.h"
#include "ops/encoding.h"
#include "ops/window/tile_shape.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

using kernels::Span;
using kernels::WindowKernels;

// The part of one tensor that a tile touches: [channels, depth, height, width] from `data`.
struct Region {
  std::byte* data = nullptr;
  std::array<int64_t, 4> sizes{};
  std::array<int64_t, 4> strides{};

  kernels::WindowStrides named_strides() const {
    return {strides[0], strides[1], strides[2], strides[3]};
  }

  // The same sizes, dense and channels-last.
  Region staged_at(std::byte* staging, int64_t element_bytes) const {
    const int64_t pixel = sizes[0] * element_bytes;
    return {staging, sizes, {element_bytes, pixel * sizes[3] * sizes[2], pixel * sizes[3], pixel}};
  }
};

void copy_region(Isa isa, const Region& from, const Region& to, int64_t element_bytes) {
  CopyBox box;
  for (size_t axis = 0; axis < from.sizes.size(); ++axis) {
    box[axis] = {from.sizes[axis], from.strides[axis], to.strides[axis]};
  }
  copy_box(isa, box, element_bytes, from.data, to.data);
}

// A range along each of [batch, channels, depth, height, width].
struct Ranges {
  PerWindowAxis starts;
  PerWindowAxis sizes;
};

Region region_of(const WindowTensor& tensor, const void* data, const Ranges& ranges) {
  Region region{static_cast<std::byte*>(const_cast<void*>(data))};
  for (size_t axis = 0; axis < kWindowAxes; ++axis) {
    region.data += ranges.starts[axis] * tensor.strides[axis];
  }
  std::copy_n(ranges.sizes.begin() + 1, 4, region.sizes.begin());
  std::copy_n(tensor.strides.begin() + 1, 4, region.strides.begin());
  return region;
}

// Finds the spans of a range of outputs, and replaces the range with that of their inputs. The
// spans count from its start.
void find_spans(const AxisMap& map, Span* spans, int64_t& start, int64_t& size) {
  int64_t first = map.input_size;
  int64_t end = 0;
  for (int64_t i = 0; i < size; ++i) {
    const Span span = spans[i] = map.at(start + i);
    if (span.count == 0) continue;
    first = std::min(first, span.start);
    end = std::max(end, span.start + (span.count - 1) * map.dilation + 1);
  }
  first = std::min(first, end);
  for (int64_t i = 0; i < size; ++i) spans[i].start -= first;
  start = first;
  size = end - first;
}

kernels::WindowSettings settings_for(const WindowProblem& problem, const Encoding& source,
                                     const Encoding& destination) {
  const auto& [depth, height, width] = problem.axes;
  kernels::WindowSettings settings{
      .byte_source = source.plain_bytes(),
      .byte_destination = destination.plain_bytes(),
      .multiplier = source.quantization.scale() / destination.quantization.scale(),
      .divisor = problem.divisor,
      .dilation = {depth.dilation, height.dilation, width.dilation},
      .index_steps = {height.input_size * width.input_size, width.input_size, 1}};
  if (settings.byte_source) settings.source = source.byte_format();
  if (settings.byte_destination) settings.destination = destination.byte_format();
  return settings;
}

WindowKernels::Function function_for(const WindowProblem& problem, const TileShape& shape,
                                     Isa isa) {
  if (problem.kernel != nullptr) return problem.kernel;
  const auto& functions = targets::kernels_for<WindowKernels>(isa);
  if (problem.reduction == Reduction::average) return functions.average;
  if (shape.by_planes) return functions.bilinear_planes;
  if (problem.reduction == Reduction::bilinear) return functions.bilinear;
  return problem.indices ? functions.maximum_with_indices : functions.maximum;
}

class Windowed final : public Operation {
 public:
  Windowed(const WindowProblem& problem, const CheckedOperand& inp, const CheckedOperand& out,
           Isa isa, int threads)
      : isa_(isa),
        axes_(problem.axes),
        settings_(settings_for(problem, Encoding::of(inp), Encoding::of(out))) {
    inputs = {inp.tensor};
    outputs = {out.tensor};
    if (problem.indices) outputs.push_back(*problem.indices);
    kernel = join(problem.name, "/", name(isa));
    if (out.tensor.numel() == 0) return;
    shape_ = choose_tile_shape(problem, inp.tensor, outputs, threads);
    function_ = function_for(problem, shape_, isa);
    const ByteSpan span = byte_span(inp.tensor);
    const bool dense = span.size() == inp.tensor.numel() * element_size(inp.tensor.dtype) &&
                       has_distinct_elements(inp.tensor);
    readable_bytes_ = dense ? span.end : span.begin;
    workspace_bytes = saturating_mul(shape_.workers, shape_.worker_bytes);
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    for_each_task(threads, shape_.workers, shape_.tasks, [&](int64_t task, int worker) {
      run_tile(arguments, outputs_of(task), arguments.workspace + worker * shape_.worker_bytes);
    });
    return {};
  }

 private:
  Ranges outputs_of(int64_t task) const {
    Ranges ranges{};
    for (size_t axis = kWindowAxes; axis-- > 0;) {
      const int64_t tiles = ceil_div(shape_.sizes[axis], shape_.tile[axis]);
      ranges.starts[axis] = task % tiles * shape_.tile[axis];
      ranges.sizes[axis] = std::min(shape_.tile[axis], shape_.sizes[axis] - ranges.starts[axis]);
      task /= tiles;
    }
    return ranges;
  }

  void run_tile(const Arguments& arguments, const Ranges& written, std::byte* workspace) const {
    Span spans[3][kernels::kLongestTile];
    Ranges read = written;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      find_spans(axes_[axis], spans[axis], read.starts[axis + 2], read.sizes[axis + 2]);
    }

    // The input, then the outputs: where each lies, and where the kernel finds it.
    const std::vector<WindowTensor>& tensors = shape_.tensors;
    std::array<Region, 3> actual;
    std::array<Region, 3> used;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const WindowTensor& tensor = tensors[i];
      actual[i] = i == 0 ? region_of(tensor, arguments.inputs[0], read)
                         : region_of(tensor, arguments.outputs[i - 1], written);
      used[i] = tensor.staged
                    ? actual[i].staged_at(workspace + tensor.staging_offset, tensor.element_bytes)
                    : actual[i];
    }

    const auto* readable_end = static_cast<const std::byte*>(arguments.inputs[0]) + readable_bytes_;
    if (tensors[0].staged) {
      copy_region(isa_, actual[0], used[0], tensors[0].element_bytes);
      readable_end = used[0].data + used[0].sizes[1] * used[0].strides[1] + kCacheLine;
    }
    function_(settings_, {.source = used[0].data,
                          .source_strides = used[0].named_strides(),
                          .readable_end = readable_end,
                          .destination = used[1].data,
                          .destination_strides = used[1].named_strides(),
                          .indices = used[2].data,
                          .index_strides = used[2].named_strides(),
                          .first_index = read.starts[2] * settings_.index_steps[0] +
                                         read.starts[3] * settings_.index_steps[1] + read.starts[4],
                          .channels = written.sizes[1],
                          .depth = spans[0][0],
                          .rows = spans[1],
                          .row_count = written.sizes[3],
                          .columns = spans[2],
                          .column_count = written.sizes[4],
                          .source_columns = read.sizes[4],
                          .scratch = reinterpret_cast<float*>(workspace + shape_.scratch_offset)});
    for (size_t i = 1; i < tensors.size(); ++i) {
      if (tensors[i].staged) copy_region(isa_, used[i], actual[i], tensors[i].element_bytes);
    }
  }

  Isa isa_;
  std::array<AxisMap, 3> axes_;
  kernels::WindowSettings settings_;
  WindowKernels::Function function_ = nullptr;
  int64_t readable_bytes_ = 0;  // To the end of an input with no gaps, or else to its lowest byte.
  TileShape shape_;
};

}  // namespace

std::shared_ptr<const Operation> make_windowed(const WindowProblem& problem,
                                               const CheckedOperand& inp, const CheckedOperand& out,
                                               Isa isa, int threads) {
  return std::make_shared<Windowed>(problem, inp, out, isa, threads);
}

}  // namespace fused_quant
