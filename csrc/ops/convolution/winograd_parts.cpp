#include "ops/convolution/winograd_parts.h"

#include <algorithm>

namespace fused_quant::convolution {

Status check_exact(const WinogradVariant& variant, const Filters& filters, bool crossed) {
  // Inputs are centred, so they are at most 128 in size.
  FQ_REQUIRE_AS(unsupported, 128 * filters.largest_magnitude() < (int64_t{1} << variant.sum_bits),
                "the filters' sums could overflow winograd", variant.tile);
  const int64_t room = INT16_MAX - (crossed ? variant.largest_input : 0);
  FQ_REQUIRE_AS(unsupported, std::max(filters.max(), -filters.min()) * variant.gain <= room,
                "the transformed weights of winograd", variant.tile, " could overflow");
  return {};
}

WinogradParts::WinogradParts(const Problem& problem, const WinogradVariant& variant)
    : variant_(variant),
      inputs_(problem.channels.group_inputs),
      tap_strides_(dense_strides(problem.along(&Axis::kernel), inputs_)),
      strides_(problem.along(&Axis::stride)) {
  for_each_index({problem.axes[0].kernel, problem.axes[1].kernel, 1, 1}, [&](const Extent& plane) {
    for (const Triple& rows : triples_of(problem.axes[kRows])) {
      for (const Triple& columns : triples_of(problem.axes[kColumns])) {
        parts_.push_back({{plane[0], plane[1], rows.first, columns.first}, rows, columns});
      }
    }
  });
}

std::vector<WinogradParts::Triple> WinogradParts::triples_of(const Axis& axis) {
  std::vector<Triple> triples;
  for (int64_t phase = 0; phase < std::min(axis.stride, axis.kernel); ++phase) {
    for (int64_t tap = phase; tap < axis.kernel; tap += 3 * axis.stride) {
      const int64_t count = ceil_div(axis.kernel - tap, axis.stride);
      triples.push_back({count == 1 ? tap - axis.stride : tap, {count > 1, true, count > 2}});
    }
  }
  return triples;
}

void WinogradParts::transform(const float* filter, float* values) const {
  std::fill_n(values, count() * variant_.positions() * inputs_, 0.0F);
  for_each_product([&](int64_t position, int64_t index) {
    const Part& part = parts_[index];
    const auto& down = variant_.transform[position % variant_.span()];
    const auto& across = variant_.transform[position / variant_.span()];
    float* out = values + (index * variant_.positions() + position) * inputs_;
    for_each_index({1, 1, 3, 3}, [&](const Extent& place) {
      const float factor = down[place[kRows]] * across[place[kColumns]];
      if (factor == 0 || !part.rows.used[place[kRows]] || !part.columns.used[place[kColumns]])
        return;
      Extent tap = part.first_tap;
      for (const int axis : {kRows, kColumns}) tap[axis] += place[axis] * strides_[axis];
      const float* in = filter + dot(tap, tap_strides_);
      for (int64_t c = 0; c < inputs_; ++c) out[c] += factor * in[c];
    });
  });
}

}  // namespace fused_quant::convolution
