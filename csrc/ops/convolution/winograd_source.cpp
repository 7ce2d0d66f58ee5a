#include "ops/convolution/winograd_source.h"

#include <algorithm>
#include <utility>

namespace fused_quant::convolution {

WinogradSource::WinogradSource(const Problem& problem, const StagedForm& form,
                               const Extent& largest_box, int64_t lanes)
    : problem_(problem), form_(form) {
  const int64_t channels = problem.channels.inputs();
  if (problem.planar_input() || channels % (2 * lanes) != 0)
    stager_.emplace(problem, form, largest_box, channels);
}

kernels::WinogradInputJob WinogradSource::open(Isa isa, const std::byte* input, const Box& box,
                                               std::byte* staged) const {
  const int64_t channels = problem_.channels.inputs();
  if (stager_) stager_->stage(isa, input, box, {0, channels}, staged);
  return {.channels = channels,
          .stored_padding =
              static_cast<uint8_t>(stager_ ? form_.recoding.padding : form_.stored_padding),
          .flip = static_cast<uint8_t>(stager_ ? 0 : form_.recoding.flip)};
}

void WinogradSource::locate(const std::byte* input, const Box& box, const std::byte* staged,
                            const Extent& first, const Extent& tap, int64_t tile,
                            kernels::WinogradInputJob& job) const {
  // Along each axis, the part of the window that has pixels, and the run's start within that.
  Extent lows, sizes, starts;
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = problem_.axes[i];
    const int64_t origin = stager_ ? 0 : box.origin[i] * axis.stride - axis.before;
    const int64_t end = origin + axis.window(box.size[i]);
    lows[i] = std::max<int64_t>(origin, 0);
    sizes[i] = std::max<int64_t>((stager_ ? end : std::min(end, axis.input)) - lows[i], 0);
    starts[i] = origin + first[i] * axis.stride + tap[i] * axis.dilation - lows[i];
  }
  const Extent strides = stager_ ? stager_->strides() : problem_.along(&Axis::input_stride);
  const auto step = [&](int axis) {
    return problem_.axes[axis].dilation * problem_.axes[axis].stride;
  };
  job.pixels = clip(starts[kColumns], step(kColumns), job.tiles * tile + 2, sizes[kColumns]);
  job.pixel_stride = job.pixels.inside > 1 ? step(kColumns) * strides[kColumns] : 0;
  starts[kColumns] += job.pixels.before * step(kColumns);
  bool inside = job.pixels.inside > 0 && sizes[kRows] > 0;
  for (int i = 0; i < kRows; ++i) inside = inside && starts[i] >= 0 && starts[i] < sizes[i];
  int64_t row = std::exchange(starts[kRows], 0);
  const std::byte* plane = stager_ ? staged : input;
  if (inside) plane += dot(lows, strides) + dot(starts, strides);
  for (int64_t y = 0; y < tile + 2; ++y, row += step(kRows))
    job.rows[y] = inside && row >= 0 && row < sizes[kRows] ? plane + row * strides[kRows] : nullptr;
}

}  // namespace fused_quant::convolution
