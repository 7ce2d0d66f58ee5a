#include "ops/window/axis_map.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace fused_quant {
namespace {

using kernels::Span;

Span sliding_span(const AxisMap& map, int64_t output) {
  const int64_t first = output * map.stride - map.padding;
  const int64_t end = first + (map.kernel_size - 1) * map.dilation + 1;
  if (first >= 0 && end <= map.input_size) return {first, map.kernel_size, map.kernel_size};
  const int64_t start = first >= 0 ? first : first + round_up(-first, map.dilation);
  const int64_t count =
      ceil_div(std::max<int64_t>(std::min(end, map.input_size) - start, 0), map.dilation);
  return {start, count,
          map.counts_padding ? std::min(end, map.input_size + map.padding) - first : count};
}

Span adaptive_span(const AxisMap& map, int64_t output) {
  // The remainder is under output_size, which is under 2^31, so neither product overflows.
  const int64_t whole = map.input_size / map.output_size;
  const int64_t remainder = map.input_size % map.output_size;
  const int64_t start = output * whole + output * remainder / map.output_size;
  const int64_t end = (output + 1) * whole + ceil_div((output + 1) * remainder, map.output_size);
  return {start, end - start, end - start};
}

int64_t input_below(const AxisMap& map, float position) {
  return std::min(static_cast<int64_t>(position), map.input_size - 1);
}

Span nearest_span(const AxisMap& map, int64_t output) {
  return {input_below(map, static_cast<float>(output) * map.scale), 1};
}

Span linear_span(const AxisMap& map, int64_t output) {
  if (map.output_size == map.input_size) return {output, 1};
  const auto index = static_cast<float>(output);
  const float position =
      map.aligns_corners ? map.scale * index : std::max(map.scale * (index + 0.5F) - 0.5F, 0.0F);
  const int64_t start = input_below(map, position);
  return {start, start + 1 < map.input_size ? 2 : 1, 1,
          std::clamp(position - static_cast<float>(start), 0.0F, 1.0F)};
}

// The weight is in units, and so is exact. Positions lie in [-1, input_size).
Span rational_span(const AxisMap& map, int64_t output) {
  const int64_t position = output * map.stride - map.padding;
  const int64_t below = floor_div(position, map.unit);
  const int64_t fraction = position - below * map.unit;
  const int64_t first = std::max<int64_t>(below, 0);
  const int64_t last = std::min(below + 1, map.input_size - 1);
  if (map.kind == AxisMap::Kind::rational_nearest)
    return {2 * fraction >= map.unit ? last : first, 1};
  return {first, last - first + 1, map.unit, static_cast<float>(fraction)};
}

}  // namespace

Span AxisMap::at(int64_t output) const {
  switch (kind) {
    case Kind::sliding:
      return sliding_span(*this, output);
    case Kind::adaptive:
      return adaptive_span(*this, output);
    case Kind::nearest:
      return nearest_span(*this, output);
    case Kind::rational_nearest:
    case Kind::rational_linear:
      return rational_span(*this, output);
    default:
      return linear_span(*this, output);
  }
}

int64_t AxisMap::reach(int64_t outputs) const {
  if (kind == Kind::sliding) {
    return std::min(input_size, (outputs - 1) * stride + (kernel_size - 1) * dilation + 1);
  }
  const auto inputs = static_cast<double>(input_size);
  const double step = std::max<double>(inputs / static_cast<double>(output_size), scale);
  // Three for the rounding at each end and an interpolation's neighbour, and more where a float32
  // position is no longer exact.
  const double slack = 3 + inputs * 0x1p-21;
  return static_cast<int64_t>(std::min(inputs, static_cast<double>(outputs) * step + slack));
}

int64_t AxisMap::most_taps() const {
  if (kind == Kind::adaptive) return std::min(input_size, input_size / output_size + 2);
  return std::min(input_size,
                  kind == Kind::linear || kind == Kind::rational_linear ? 2 : kernel_size);
}

}  // namespace fused_quant
