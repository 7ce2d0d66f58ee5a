#include "ops/convolution/problem.h"

namespace fused_quant::convolution {
namespace {

// Planes are transposed fastest from adjacent pixels, even if up to this many go unused.
constexpr int64_t kMostSkipped = 4;

}  // namespace

std::vector<Axis> merge_axes(const std::vector<Axis>& axes, bool planar_input) {
  std::vector<Axis> merged;
  for (Axis axis : axes) {
    if (axis.kernel == 1) axis.dilation = 1;
    if (axis.output == 1) axis.stride = 1;
    const bool innermost = axis.input_stride == axes.back().input_stride;
    const bool keep_stride = planar_input && innermost && axis.stride <= kMostSkipped;
    if (axis.kernel == 1 && axis.before == 0 && !axis.reads_padding() &&
        (axis.stride == 1 || !keep_stride)) {
      axis.input_stride *= axis.stride;
      axis.stride = 1;
      axis.input = axis.output;
    }
    if (axis.pointwise() && axis.output == 1) continue;
    if (!merged.empty() && merged.back().pointwise() && axis.pointwise() &&
        merged.back().input_stride == axis.input * axis.input_stride &&
        merged.back().output_stride == axis.output * axis.output_stride) {
      axis.input = axis.output = axis.output * merged.back().output;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  return merged;
}

void fill_offsets(const Extent& size, const Extent& strides, int64_t* offsets) {
  const int64_t columns = size[kColumns];
  const int64_t step = strides[kColumns];
  for_each_index({size[0], size[1], size[kRows], 1}, [&](const Extent& row) {
    int64_t offset = dot(row, strides);
    for (int64_t x = 0; x < columns; ++x, offset += step) *offsets++ = offset;
  });
}

Extent dense_strides(const Extent& size, int64_t pixel_bytes) {
  Extent strides{};
  for (int axis = kAxes; axis-- > 0; pixel_bytes *= size[axis]) strides[axis] = pixel_bytes;
  return strides;
}

}  // namespace fused_quant::convolution
