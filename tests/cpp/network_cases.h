// Random layers such as networks have, which the general cases seldom are: channels-last, between
// ReLUs, and with inputs that are often 0. The fastest kernels take only these.
#pragma once

#include <cmath>

#include "random.h"
#include "reference/convolution.h"

namespace fused_quant::testing {

// A pointwise, 3x3 or depthwise layer of at most `most_work` products. Its output has no memory.
inline reference::Convolution network_layer(Random& random, int64_t most_work) {
  const bool depthwise = random.chance(0.35);
  const int64_t kernel = depthwise || random.chance(0.5) ? 3 : 1;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t depth = 0;
  Dims sizes;
  do {
    inputs = random.pick({16, 16, 24, 32, 32, 48, 58, 64, 72, 96, 144, 256, 520});
    outputs = depthwise ? inputs : random.pick({1, 2, 24, 32, 40, 64, 100, 128});
    depth = depthwise ? 1 : inputs;
    sizes = {random.pick({1, 1, 2}), inputs, random.between(3, 40), random.between(3, 40)};
  } while (sizes[0] * sizes[2] * sizes[3] * outputs * (depth * kernel * kernel + 4) > most_work);
  const int64_t stride = random.pick({1, 1, 2});
  const int64_t padding = kernel / 2 * random.pick({0, 1, 1, 1});

  const auto fill = [&](Tensor tensor, const auto& generate) {
    random.allocate(tensor);
    reference::for_each_element(tensor.sizes, [&](const Dims& index) {
      Random::write(tensor, index, static_cast<double>(generate()));
    });
    return tensor;
  };
  const DType dtype = random.pick({DType::uint8, DType::uint8, DType::int8});
  const int64_t lowest = range_of(dtype).min;
  const double density = random.pick({0.0, 0.03, 0.1, 0.3, 1.0});
  const bool extreme = random.chance(0.2);
  reference::Convolution layer{.options = {.stride = {stride, stride},
                                           .padding = {padding, padding, padding, padding},
                                           .dilation = {1, 1},
                                           .output_padding = {0, 0},
                                           .groups = depthwise ? inputs : 1}};
  layer.inp = {fill(channels_last(dtype, sizes),
                    [&] {
                      return lowest +
                             (random.chance(density) ? random.between(extreme ? 255 : 1, 255) : 0);
                    }),
               {{0.02F}, {lowest}}};
  layer.weight = {
      fill(contiguous(DType::int8, {outputs, depth, kernel, kernel}),
           [&] { return extreme ? random.pick({-128, 127}) : random.between(-128, 127); }),
      {{0.01F}}};
  // About the spread of the sums, so that most results above 0 are unclamped.
  const double spread = 1 + 3 * std::sqrt(density * static_cast<double>(depth * kernel * kernel));
  layer.bias = {
      fill(contiguous(DType::float32, {outputs}), [&] { return random.real(0, 2 * spread); }), {}};
  sizes[1] = outputs;
  for (const int axis : {2, 3}) sizes[axis] = (sizes[axis] + 2 * padding - kernel) / stride + 1;
  layer.out = {outputs > 2 ? channels_last(dtype, sizes) : contiguous(dtype, sizes),
               {{static_cast<float>(spread / 40)}, {lowest + random.pick({0, 0, 90})}}};
  return layer;
}

}  // namespace fused_quant::testing
