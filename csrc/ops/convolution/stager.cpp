#include "ops/convolution/stager.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/elements.h"
#include "ops/copy.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

using kernels::kMaxVectorBytes;

// 32 bits filled with elements of `bytes` each.
uint32_t repeat(int64_t value, int64_t bytes) {
  if (bytes == 1) return static_cast<uint8_t>(value) * 0x01010101U;
  return bytes == 2 ? static_cast<uint16_t>(value) * 0x00010001U : 0;
}

}  // namespace

StagedForm::StagedForm(DType stored, int32_t stored_zero_point, DType staged)
    : bytes(element_size(staged)), widens(bytes > element_size(stored)) {
  if (is_floating(staged)) return;
  // Flipping the top bit moves a value between the signed type and the unsigned one.
  const DType same_size = widens ? DType::uint8 : staged;
  const int64_t shift = range_of(same_size).min - range_of(stored).min;
  recoding.flip = repeat(shift, stored_bytes());
  stored_padding = repeat(stored_zero_point, stored_bytes());
  zero_point = static_cast<int32_t>(stored_zero_point + shift);
  largest = bytes == 2 && !widens ? 32768 : 255;
  if (widens) recoding.centre = static_cast<int16_t>(std::exchange(zero_point, 0));
  recoding.padding = repeat(zero_point, bytes);
}

kernels::Clipped clip(int64_t first, int64_t step, int64_t length, int64_t size) {
  const auto places_before = [&](int64_t limit) {
    if (limit <= first) return int64_t{0};
    return std::min(length, step == 1 ? limit - first : ceil_div(limit - first, step));
  };
  const int64_t before = places_before(0);
  const int64_t inside = places_before(size) - before;
  return {before, inside, length - before - inside};
}

int64_t readable_bytes(const Problem& problem, int64_t pixels, int64_t stride, int64_t channel) {
  const int64_t element = element_size(problem.input.dtype);
  return !problem.planar_input() && stride == problem.channels.inputs() * element
             ? pixels * stride - channel * element
             : 0;
}

Stager::Stager(const Problem& problem, const StagedForm& form, const Extent& largest_box,
               int64_t channels)
    : problem_(problem), form_(form), largest_box_(largest_box) {
  int64_t stride = channels * form.bytes;
  for (int i = kAxes; i-- > 0;) {
    const Axis& axis = problem.axes[i];
    keeps_window_[i] = keeps_window(problem, i);
    segments_[i] = keeps_window_[i] ? 1 : axis.kernel;
    strides_[i] = stride;
    const int64_t output_step = keeps_window_[i] ? axis.stride : 1;
    const int64_t tap_step = keeps_window_[i] ? axis.dilation : largest_box[i];
    input_strides_.outputs[i] = saturating_mul(stride, output_step);
    input_strides_.taps[i] = saturating_mul(stride, tap_step);
    const int64_t rows = i == kColumns ? 1 : stride / strides_[kRows];
    steps_.outputs[i] = saturating_mul(rows, output_step);
    steps_.taps[i] = saturating_mul(rows, tap_step);
    stride = std::min(saturating_mul(stride, staged_length(i, largest_box[i])), kMaxBytes);
    if (i == kColumns) stride = round_up(stride, kMaxVectorBytes) + kMaxVectorBytes;
  }
  staged_bytes_ = stride;
}

bool Stager::keeps_window(const Problem& problem, int axis) {
  const Axis& along = problem.axes[axis];
  // Planes are transposed fastest from adjacent pixels.
  const int64_t waste = axis == kColumns && problem.planar_input() ? 4 : 1;
  if (along.stride > waste * along.kernel) return false;
  // A box has at least a few outputs on an axis, if there are that many.
  return along.dilation <=
         along.stride * std::min<int64_t>(along.output, axis == kColumns ? 64 : 8);
}

int64_t Stager::staged_length(int axis, int64_t outputs) const {
  const Axis& along = problem_.axes[axis];
  if (keeps_window_[axis]) return along.window(outputs);
  return (along.kernel - 1) * largest_box_[axis] + outputs;
}

int64_t Stager::scratch_bytes() const {
  const int64_t plane = std::min(strides_[kRows - 1], staged_bytes_);
  return staged_bytes_ + kStagedSlack + (problem_.planar_input() ? plane + kStagedSlack : 0);
}

double Stager::cycles(const kernels::ConvolutionKernels& kernels) const {
  const double vectors = static_cast<double>(staged_bytes_) / (4.0 * kernels.lanes);
  const double rows = static_cast<double>(staged_bytes_) / static_cast<double>(strides_[kRows]);
  return 100 + 15 * rows + vectors * (problem_.planar_input() ? 6 : 2);
}

Stager::Segment Stager::segment(int axis, const Box& box, int64_t tap) const {
  const Axis& along = problem_.axes[axis];
  const int64_t first = box.origin[axis] * along.stride + tap * along.dilation - along.before;
  const bool whole = keeps_window_[axis];
  const int64_t step = whole ? 1 : along.stride;
  const int64_t length = whole ? along.window(box.size[axis]) : box.size[axis];
  const kernels::Clipped span = clip(first, step, length, along.input);
  return {tap * largest_box_[axis], span.inside > 0 ? first + span.before * step : 0,
          span.inside > 1 ? step : 1, span};
}

void Stager::stage(Isa isa, const std::byte* input, const Box& box, ChannelRange channels,
                   std::byte* scratch) const {
  const Extent input_strides = problem_.along(&Axis::input_stride);
  for_each_index(segments_, [&](const Extent& taps) {
    std::array<Segment, kAxes> part;
    for (int axis = 0; axis < kAxes; ++axis) part[axis] = segment(axis, box, taps[axis]);
    const auto length = [&](int axis) {
      return part[axis].span.before + part[axis].span.inside + part[axis].span.after;
    };
    kernels::StageJob job{.source_row_stride = part[kRows].step * input_strides[kRows],
                          .source_pixel_stride = part[kColumns].step * input_strides[kColumns],
                          .row_stride = strides_[kRows],
                          .pixel_stride = strides_[kColumns],
                          .pixels = part[kColumns].span,
                          .recoding = form_.recoding};
    for_each_index({length(0), length(1), 1, 1}, [&](const Extent& plane) {
      bool inside = part[kRows].span.inside > 0 && part[kColumns].span.inside > 0;
      Extent from{0, 0, part[kRows].first, part[kColumns].first};
      Extent to{0, 0, part[kRows].start, part[kColumns].start};
      for (int axis = 0; axis < kRows; ++axis) {
        const int64_t place = plane[axis] - part[axis].span.before;
        inside = inside && place >= 0 && place < part[axis].span.inside;
        from[axis] = part[axis].first + place * part[axis].step;
        to[axis] = part[axis].start + plane[axis];
      }
      job.rows = inside ? part[kRows].span : kernels::Clipped{length(kRows), 0, 0};
      job.source =
          inside ? input + dot(from, input_strides) + channels.first * problem_.input.channel_stride
                 : nullptr;
      job.destination = scratch + dot(to, strides_);
      stage_rectangle(isa, job, channels, scratch + staged_bytes_ + kStagedSlack);
    });
  });
}

void Stager::stage_rectangle(Isa isa, kernels::StageJob job, ChannelRange channels,
                             std::byte* planes) const {
  const int64_t element = form_.stored_bytes();
  job.source_bytes = channels.count * element;
  job.readable =
      readable_bytes(problem_, job.pixels.inside, job.source_pixel_stride, channels.first);
  if (problem_.planar_input() && job.rows.inside > 0) {
    const bool in_place = !form_.changes_values() && job.rows.before + job.rows.after == 0 &&
                          job.pixels.before + job.pixels.after == 0;
    const int64_t pixel_stride = in_place ? job.pixel_stride : job.source_bytes;
    const int64_t row_stride = in_place ? job.row_stride : job.pixels.inside * pixel_stride;
    const CopyBox box = {CopyAxis{job.rows.inside, job.source_row_stride, row_stride},
                         CopyAxis{job.pixels.inside, job.source_pixel_stride, pixel_stride},
                         CopyAxis{channels.count, problem_.input.channel_stride, element}};
    copy_box(isa, box, element, job.source, in_place ? job.destination : planes);
    if (in_place) return;
    job.source = planes;
    job.source_row_stride = row_stride;
    job.source_pixel_stride = pixel_stride;
    job.readable = row_stride + kMaxVectorBytes;
  }
  const auto& kernels = targets::kernels_for<kernels::ConvolutionKernels>(isa);
  (form_.widens ? kernels.stage_widened : kernels.stage)(job);
}

}  // namespace fused_quant::convolution
