// Random convolutions of every form, type and layout.
#pragma once

#include <cmath>

#include "random.h"
#include "reference/convolution.h"

namespace fused_quant::testing {

inline DType random_type(Random& random, double eight_bit) {
  if (random.chance(eight_bit)) return random.pick({DType::int8, DType::uint8});
  return random.pick({DType::int16, DType::int16, DType::uint16, DType::int32, DType::float32,
                      DType::float32, DType::float16, DType::bfloat16});
}

// Scales near `scale`, and zero points that are in the middle, anywhere, or at an end.
inline QParams random_qparams(Random& random, DType dtype, const Dims& sizes, double scale,
                              std::optional<int64_t> axis, double off_centre) {
  if (is_floating(dtype)) return {};
  const IntegerRange range = range_of(dtype);
  const int64_t count = axis ? std::max<int64_t>(sizes[*axis], 1) : 1;
  QParams qparams;
  if (axis) qparams.axis = *axis - (random.chance(0.3) ? std::ssize(sizes) : 0);
  for (int64_t i = 0; i < count; ++i)
    qparams.scale.push_back(static_cast<float>(scale * random.real(0.5, 2)));
  const bool centred = !random.chance(off_centre);
  for (int64_t i = random.chance(0.5) ? 1 : count; i > 0; --i) {
    const int64_t anywhere = random.chance(0.25) ? random.pick({range.min, range.max})
                                                 : random.between(range.min, range.max);
    qparams.zero_point.push_back(centred ? (range.min + range.max + 1) / 2 : anywhere);
  }
  return qparams;
}

// Values that are uniform, extreme, or small enough for the kernels that add in 16 bits.
inline Operand random_operand(Random& random, DType dtype, const Dims& sizes, int64_t channel,
                              std::optional<int64_t> axis, bool is_weight) {
  const IntegerRange range = range_of(dtype);
  const int64_t style = random.between(0, is_weight ? 6 : 3);
  const int64_t small = random.pick({16, 16, 32, 64});
  const int64_t end = random.pick({range.min, range.max});
  const auto generate = [&] {
    if (is_floating(dtype)) return random.real(-2, 2);
    if (style == 0)
      return static_cast<double>(random.chance(0.9) ? end : range.min + range.max - end);
    if (style <= 3) return static_cast<double>(random.between(range.min, range.max));
    return static_cast<double>((range.min + range.max + 1) / 2 + random.between(-small, small));
  };
  const double scale = std::ldexp(4.0, -8 * static_cast<int>(element_size(dtype)));
  return {random.tensor(dtype, sizes, channel, generate),
          random_qparams(random, dtype, sizes, scale, axis, is_weight ? 0.2 : 0.8)};
}

struct RandomShape {
  ConvolutionOptions options;
  Dims inp, weight, out;
  int64_t channel;  // The axis.
  int64_t work;
};

inline RandomShape random_shape(Random& random) {
  const auto form =
      random.pick({WeightForm::convolution, WeightForm::convolution, WeightForm::convolution,
                   WeightForm::channels_last, WeightForm::transposed, WeightForm::linear});
  const bool linear = form == WeightForm::linear;
  const bool transposed = form == WeightForm::transposed;
  const auto width = [&] {
    return random.chance(0.3) ? random.pick({4, 8, 16, 32, 48, 64})
                              : random.between(1, random.pick({4, 20, 90}));
  };
  const int64_t kind = linear ? 0 : random.between(0, 4);
  const int64_t groups = kind <= 1 ? 1 : width();
  const int64_t inputs = kind == 2             ? 1
                         : kind == 3           ? random.pick({1, 2, 3, 4, 4, 8})
                         : random.chance(0.01) ? 0
                                               : width();
  const int64_t outputs = kind == 2   ? 1
                          : kind == 3 ? random.pick<int64_t>({1, 2, 3, inputs, inputs})
                                      : width();
  RandomShape shape{{form, {}, {}, {}, {}, groups}};
  for (int64_t i = linear ? random.between(0, 6) : random.pick({0, 1, 1, 1}); i > 0; --i) {
    shape.inp.push_back(random.chance(0.01) ? 0 : random.pick({1, 1, 2, linear ? 7 : 3}));
  }
  shape.out = shape.inp;
  shape.channel = std::ssize(shape.inp);
  const int64_t spatial = linear ? 0 : random.pick({1, 2, 2, 2, 2, 3});
  const int64_t common_kernel = random.pick({0, 0, 1, 1, 3, 3});
  const bool pointwise = common_kernel == 1 && random.chance(0.7);
  for (int64_t i = 0; i < spatial; ++i) {
    const int64_t kernel =
        common_kernel > 0 ? common_kernel : random.between(1, spatial == 1 ? 17 : 7);
    const int64_t stride = pointwise ? 1 : random.pick({1, 1, 1, 1, 1, 2, 2, 3, 9});
    const int64_t dilation = random.pick({1, 1, 1, 1, 1, 1, 2, 3, 11});
    const int64_t span = (kernel - 1) * dilation + 1;
    const int64_t before =
        pointwise || random.chance(0.3)
            ? 0
            : random.between(0, random.pick<int64_t>({span / 2, span / 2, span + 2}));
    const int64_t after = pointwise || random.chance(0.7) ? before : random.between(0, span);
    const int64_t extra = transposed ? random.between(0, std::max(stride, dilation) - 1) : 0;
    const int64_t least =
        std::max<int64_t>(1, transposed ? before + after - span + 2 : span - before - after);
    const int64_t size = least + random.between(0, random.pick({2, 9, spatial == 1 ? 900 : 40}));
    shape.inp.push_back(size);
    shape.out.push_back(transposed ? (size - 1) * stride + span + extra - before - after
                                   : (size + before + after - span) / stride + 1);
    shape.weight.push_back(kernel);
    shape.options.stride.push_back(stride);
    shape.options.dilation.push_back(dilation);
    shape.options.padding.insert(shape.options.padding.end(), {before, after});
    shape.options.output_padding.push_back(extra);
  }
  const bool last = linear || form == WeightForm::channels_last;
  if (last) shape.channel = std::ssize(shape.inp);
  shape.inp.insert(shape.inp.begin() + shape.channel, groups * inputs);
  shape.out.insert(shape.out.begin() + shape.channel, groups * outputs);
  const int64_t taps = Tensor{.sizes = shape.weight}.numel();
  shape.weight.insert(last ? shape.weight.end() : shape.weight.begin(),
                      transposed ? outputs : inputs);
  shape.weight.insert(shape.weight.begin(), groups * (transposed ? inputs : outputs));
  shape.work = Tensor{.sizes = shape.out}.numel() * (taps * inputs + 4) +
               Tensor{.sizes = shape.inp}.numel() + Tensor{.sizes = shape.weight}.numel();
  return shape;
}

// One of at most `most_work` products. Its output has sizes and strides, but no memory.
inline reference::Convolution random_convolution(Random& random, int64_t most_work) {
  RandomShape shape = random_shape(random);
  while (shape.work > most_work) shape = random_shape(random);
  const auto any_axis = [&](const Dims& sizes, double probability,
                            std::optional<int64_t> otherwise = {}) {
    return random.chance(probability) ? random.between(0, std::ssize(sizes) - 1) : otherwise;
  };
  reference::Convolution convolution{.options = shape.options};
  convolution.inp = random_operand(random, random_type(random, 0.75), shape.inp, shape.channel,
                                   any_axis(shape.inp, 0.06), false);
  std::optional<int64_t> filter_axis;
  if (random.chance(0.7)) filter_axis = shape.options.form == WeightForm::transposed ? 1 : 0;
  convolution.weight = random_operand(random, random_type(random, 0.92), shape.weight, 1,
                                      any_axis(shape.weight, 0.05, filter_axis), true);
  const Dims channels = {shape.out[shape.channel]};
  if (random.chance(0.8)) {
    convolution.bias = random_operand(random, random_type(random, 0.05), channels, 0,
                                      any_axis(channels, 0.5), false);
  }
  // A scale that leaves most results unclamped.
  const DType dtype = random_type(random, 0.75);
  const double terms =
      static_cast<double>(convolution.weight.tensor.numel()) / static_cast<double>(channels[0]);
  const double spread = 4 + random.pick({8 * std::sqrt(terms), 8 * terms});
  Operand& out = convolution.out;
  out.tensor = {dtype, shape.out, random.strides(shape.out, shape.channel)};
  out.qparams = random_qparams(random, dtype, shape.out,
                               std::ldexp(spread, -8 * static_cast<int>(element_size(dtype))),
                               any_axis(shape.out, 0.08), 0.3);
  if (out.qparams.quantized() && random.chance(0.3)) {
    out.qparams.quant_min = range_of(dtype).min + random.between(0, 100);
    out.qparams.quant_max = range_of(dtype).max - random.between(0, 100);
  }
  return convolution;
}

}  // namespace fused_quant::testing
