// A convolution in the one form that the algorithms see: channels, and four axes of pixels. The
// batch is simply an axis whose kernel is 1. Strides are in bytes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "fused_quant/tensor.h"

namespace fused_quant::convolution {

constexpr int kAxes = 4;
constexpr int kRows = 2;
constexpr int kColumns = 3;

using Extent = std::array<int64_t, kAxes>;

inline int64_t volume(const Extent& extent) {
  return extent[0] * extent[1] * extent[2] * extent[3];
}

inline int64_t dot(const Extent& a, const Extent& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

// Calls body(index) for each index below `extent`, last axis fastest.
template <class Body>
void for_each_index(const Extent& extent, const Body& body) {
  for (int64_t i = 0; i < extent[0]; ++i) {
    for (int64_t j = 0; j < extent[1]; ++j) {
      for (int64_t k = 0; k < extent[2]; ++k) {
        for (int64_t l = 0; l < extent[3]; ++l) body(Extent{i, j, k, l});
      }
    }
  }
}

// Tap t of output o reads input o * stride + t * dilation - before, or padding if there is none.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // Negative only if no tap reaches the input.
  int64_t input_stride = 0;
  int64_t output_stride = 0;

  // The length of input that `outputs` adjacent outputs span.
  int64_t window(int64_t outputs) const {
    return (outputs - 1) * stride + (kernel - 1) * dilation + 1;
  }
  bool pointwise() const { return kernel == 1 && stride == 1 && before == 0 && input == output; }
  bool reads_padding() const { return before > 0 || window(output) - before > input; }
};

struct Channels {
  int64_t groups = 1;
  int64_t group_inputs = 0;
  int64_t group_outputs = 0;

  int64_t inputs() const { return groups * group_inputs; }
  int64_t outputs() const { return groups * group_outputs; }
};

// One side of the convolution, apart from its pixels.
struct Elements {
  DType dtype = DType::float32;
  int64_t channel_stride = 0;

  // Whether a pixel's channels lie apart, as in NCHW.
  bool planar(int64_t channels) const {
    return channels > 1 && channel_stride != element_size(dtype);
  }
};

struct Problem {
  std::array<Axis, kAxes> axes;
  Channels channels;
  Elements input;
  Elements output;
  int32_t zero_point = 0;     // The input's.
  bool byte_results = false;  // Whether a ByteEpilogue can make the results.
  bool float_formula = true;  // And not an integer result.

  // One field of every axis.
  Extent along(int64_t Axis::* field) const {
    return {axes[0].*field, axes[1].*field, axes[2].*field, axes[3].*field};
  }
  int64_t taps() const { return volume(along(&Axis::kernel)); }
  bool planar_input() const { return input.planar(channels.inputs()); }
  bool planar_output() const { return output.planar(channels.outputs()); }
  bool planar() const { return planar_input() || planar_output(); }
};

// The same pixels and taps, in the same order, on as few axes as the strides allow.
std::vector<Axis> merge_axes(const std::vector<Axis>& axes, bool planar_input);

// The byte offset of each pixel of a box, last axis fastest.
void fill_offsets(const Extent& size, const Extent& strides, int64_t* offsets);

// The strides of a dense box of pixels, each `pixel_bytes` long.
Extent dense_strides(const Extent& size, int64_t pixel_bytes);

}  // namespace fused_quant::convolution
