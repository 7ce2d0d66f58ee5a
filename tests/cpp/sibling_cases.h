// Random calls of every sibling operator and bmm, with any types, qparams and layouts.
// Compilers evaluate a function's arguments in different orders, so no call has two that draw.
#pragma once

#include <functional>

#include "convolution_cases.h"

namespace fused_quant::testing {

// It lacks only its output.
using SiblingCall = std::function<Result<Plan>(const Output&, const PlanOptions&)>;

class SiblingCases {
 public:
  // About `most_elements` in each input.
  SiblingCases(Random& random, int64_t most_elements)
      : random_(random), most_elements_(most_elements) {}

  // The data of the plan's inputs.
  const std::vector<const void*>& inputs() const { return inputs_; }

  SiblingCall unary() {
    const Operand inp = input(any_sizes());
    const auto plan = random_.pick({plan_convert, plan_convert, plan_relu, plan_hardswish});
    return std::bind_front(plan, inp);
  }

  SiblingCall binary() {
    const Dims sizes = any_sizes();
    const Operand inp = input(random_.chance(0.15) ? broadcastable(sizes) : sizes);
    const Operand other = input(random_.chance(0.4) ? broadcastable(sizes) : sizes);
    if (random_.chance(0.4)) return std::bind_front(plan_mul, inp, other);
    return std::bind_front(plan_add, inp, other, random_.pick({1.0, 1.0, -0.7}));
  }

  SiblingCall lookup_table() {
    const bool wide = random_.chance(0.03);
    const DType index = wide ? random_.pick({DType::int16, DType::uint16}) : byte_type();
    const Operand inp = input(any_sizes(), index, {});
    const Operand table =
        random_operand(random_, random_type(random_, 0.7), {wide ? 65536 : 256}, 0, {}, false);
    return std::bind_front(plan_lookup_table, inp, table);
  }

  SiblingCall pool() {
    PoolOptions pool{.spatial_axes = random_.pick({2, 2, 2, 3}), .padding = {}, .dilation = {}};
    const Operand inp = input(image_sizes(pool.spatial_axes));
    const bool average = random_.chance(0.45);
    for (const int64_t size : std::span(inp.tensor.sizes).last(pool.spatial_axes)) {
      const int64_t dilation = average ? 1 : random_.pick({1, 1, 1, 2});
      const int64_t widest = std::min<int64_t>((size - 1) / dilation + 1, random_.pick({3, 3, 20}));
      pool.kernel_size.push_back(random_.between(1, widest));
      pool.stride.push_back(random_.between(1, 3));
      pool.padding.push_back(random_.between(0, pool.kernel_size.back() / 2));
      pool.dilation.push_back(dilation);
    }
    pool.ceil_mode = random_.chance(0.3);
    pool.count_include_pad = random_.chance(0.5);
    if (random_.chance(0.1)) pool.divisor_override = random_.between(1, 9);
    if (average) return std::bind_front(plan_avg_pool, inp, pool);
    if (random_.chance(0.6)) return std::bind_front(plan_max_pool, inp, pool);
    return [=](const Output& out, const PlanOptions& options) {
      return plan_max_pool_with_indices(inp, pool, out, {}, options);
    };
  }

  SiblingCall adaptive_pool() {
    const int64_t axes = random_.pick({2, 2, 3});
    const Operand inp = input(image_sizes(axes));
    return std::bind_front(plan_adaptive_avg_pool, inp, axes, draw(axes, random_.pick({1, 7})));
  }

  SiblingCall unpool() {
    const Operand inp = input(image_sizes(2));
    const Dims plane = draw(2, 20);
    const Tensor indices = random_.tensor(DType::int64, inp.tensor.sizes, 1, [&] {
      return static_cast<double>(random_.between(0, plane[0] * plane[1] - 1));
    });
    inputs_.push_back(indices.data);
    return std::bind_front(plan_max_unpool, inp, indices, plane);
  }

  SiblingCall resize() {
    const bool bilinear = random_.chance(0.5);
    ResizeOptions resize{.spatial_axes = bilinear ? 2 : random_.pick({2, 2, 3})};
    const Operand inp = input(image_sizes(resize.spatial_axes));
    if (random_.chance(0.5)) {
      resize.scale_factors = {random_.pick({1.0, 1.5, 2.0, 2.0, 2.3})};
    } else {
      resize.output_size = draw(resize.spatial_axes, resize.spatial_axes == 2 ? 24 : 6);
    }
    resize.align_corners = bilinear && random_.chance(0.4);
    return std::bind_front(bilinear ? plan_upsample_bilinear : plan_upsample_nearest, inp, resize);
  }

  SiblingCall cat() {
    Dims sizes = image_sizes(random_.between(0, 2));
    const int64_t dim = random_.between(0, std::ssize(sizes) - 1);
    std::vector<Operand> tensors;
    for (int64_t i = random_.between(1, 3); i > 0; --i) {
      tensors.push_back(input(sizes));
      sizes[dim] = random_.between(0, sizes[dim] + 2);
    }
    return std::bind_front(plan_cat, tensors, dim);
  }

  SiblingCall pad() {
    const Operand inp = input(image_sizes(random_.between(1, 3)));
    PadOptions padding{.mode = static_cast<PadMode>(random_.between(0, 3)),
                       .value = random_.real(-1, 1)};
    for (int64_t i = 0, axes = random_.between(1, inp.tensor.rank()); i < 2 * axes; ++i) {
      const int64_t most = std::min<int64_t>(inp.tensor.sizes.rbegin()[i / 2] - 1, 3);
      padding.pad.push_back(random_.between(most == 3 && i % 2 == 0 ? -1 : 0, most));
    }
    return std::bind_front(plan_pad, inp, padding);
  }

  // Float sums differ between instruction sets unless they are exact, so floats are eighths.
  SiblingCall bmm() {
    const Dims sizes = {random_.between(1, 3), random_.between(1, 30), channels(), channels()};
    const bool floats = random_.chance(0.2);
    const auto matrix = [&](const Dims& shape, std::optional<int64_t> axis) {
      Operand operand = floats
                            ? Operand{random_.tensor(
                                  DType::float32, shape, 1,
                                  [&] { return static_cast<double>(random_.between(-4, 4)) / 8; })}
                            : random_operand(random_, byte_type(), shape, 1, axis, false);
      if (!floats) operand.qparams.zero_point.resize(1);
      for (float& scale : operand.qparams.scale) scale /= 2;
      inputs_.push_back(operand.tensor.data);
      return operand;
    };
    const Operand inp = matrix({sizes[0], sizes[1], sizes[2]}, {});
    const Operand other = matrix({sizes[0], sizes[2], sizes[3]},
                                 random_.chance(0.3) ? std::optional<int64_t>(2) : std::nullopt);
    return std::bind_front(plan_bmm, inp, other);
  }

  // One that leaves most results unclamped.
  Output output(const Dims& sizes) {
    const DType dtype = random_type(random_, 0.7);
    const double scale = std::ldexp(12.0, -8 * static_cast<int>(element_size(dtype)));
    Output out{dtype, random_qparams(random_, dtype, sizes, scale, any_axis(sizes), 0.3),
               random_.strides(sizes, sizes.size() > 1 ? 1 : 0)};
    if (out.qparams.quantized() && random_.chance(0.2)) {
      out.qparams.quant_min = range_of(dtype).min + random_.between(0, 100);
      out.qparams.quant_max = range_of(dtype).max - random_.between(0, 100);
    }
    // Equal qparams turn many operators into copies.
    if (first_.qparams.scale.size() == 1 && !first_.qparams.axis && random_.chance(0.3)) {
      return {first_.tensor.dtype, first_.qparams, out.strides};
    }
    return out;
  }

 private:
  DType byte_type() { return random_.pick({DType::int8, DType::uint8}); }

  int64_t channels() {
    return random_.chance(0.4) ? random_.pick({1, 2, 3, 4, 16, 32, 64, 128})
                               : random_.between(1, random_.pick({20, 140}));
  }

  Dims draw(int64_t count, int64_t most) {
    Dims values(count);
    for (int64_t& value : values) value = random_.between(1, most);
    return values;
  }

  // [N?, C, *spatial]
  Dims image_sizes(int64_t spatial_axes) {
    for (;;) {
      Dims sizes = draw(spatial_axes, random_.pick({4, 12, 80, 300}));
      sizes.insert(sizes.begin(), channels());
      if (random_.chance(0.85)) sizes.insert(sizes.begin(), random_.pick({1, 1, 2, 3}));
      if (Tensor{.sizes = sizes}.numel() <= most_elements_) return sizes;
    }
  }

  Dims any_sizes() {
    if (random_.chance(0.03)) return random_.pick({Dims{}, Dims{2, 0, 3}});
    return image_sizes(random_.pick({0, 1, 2, 2, 2, 3}));
  }

  Dims broadcastable(Dims sizes) {
    for (int64_t& size : sizes) size = random_.chance(0.5) ? 1 : size;
    if (!sizes.empty() && random_.chance(0.3)) sizes.erase(sizes.begin());
    return sizes;
  }

  std::optional<int64_t> any_axis(const Dims& sizes) {
    if (sizes.empty() || !random_.chance(0.12)) return {};
    return random_.between(0, std::ssize(sizes) - 1);
  }

  Operand input(const Dims& sizes) {
    const DType dtype = random_type(random_, 0.7);
    return input(sizes, dtype, any_axis(sizes));
  }

  Operand input(const Dims& sizes, DType dtype, std::optional<int64_t> axis) {
    Operand operand = random_operand(random_, dtype, sizes, sizes.size() > 1 ? 1 : 0, axis, false);
    if (inputs_.empty()) first_ = operand;
    inputs_.push_back(operand.tensor.data);
    return operand;
  }

  Random& random_;
  int64_t most_elements_;
  std::vector<const void*> inputs_;
  Operand first_;
};

inline SiblingCall random_call(SiblingCases& cases, Random& random) {
  using Cases = SiblingCases;
  const auto kind =
      random.pick({&Cases::unary, &Cases::binary, &Cases::binary, &Cases::lookup_table,
                   &Cases::pool, &Cases::pool, &Cases::adaptive_pool, &Cases::unpool,
                   &Cases::resize, &Cases::resize, &Cases::cat, &Cases::pad, &Cases::bmm});
  return (cases.*kind)();
}

}  // namespace fused_quant::testing
