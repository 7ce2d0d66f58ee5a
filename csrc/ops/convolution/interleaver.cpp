#include "ops/convolution/interleaver.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/buffer.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

// Lines are found by searching, so sharing is for kernels of an ordinary size.
constexpr int64_t kMostSharedTaps = 1024;

}  // namespace

FQ_PLANNING Lines::Lines(const Problem& problem, int64_t depth, int64_t block_rows)
    : rows_(problem.axes[kRows]),
      kernel_(problem.along(&Axis::kernel)),
      depth_(depth),
      block_rows_(block_rows),
      shifted_(problem.taps() > 1 && problem.taps() == kernel_[kColumns]) {
  Extent taps = kernel_;
  taps[kColumns] = shifted_ ? std::min(taps[kColumns], depth) : 1;
  for (int64_t row = 0; row < block_rows; ++row) {
    for_each_index(taps, [&](const Extent& tap) {
      if (index_of(row, tap) == std::ssize(lines_)) lines_.push_back(line_of(row, tap));
    });
  }
}

bool Lines::can_share(const Problem& problem) {
  const int64_t rows = problem.axes[kRows].kernel;
  return rows > 1 && problem.taps() == rows * problem.axes[kColumns].kernel &&
         problem.taps() <= kMostSharedTaps && Stager::keeps_window(problem, kRows);
}

FQ_PLANNING double Lines::steps() const {
  if (shifted_) return static_cast<double>(ceil_div(kernel_[kColumns], depth_));
  if (block_rows_ == 1) return static_cast<double>(bundles() * kernel_[kColumns]);
  int64_t used = 0;
  for (int64_t row = 0; row < block_rows_; ++row) {
    std::vector<bool> reads(bundles());
    for (int64_t tap = 0; tap < rows_.kernel; ++tap)
      reads[place(row, {0, 0, tap, 0}).bundle] = true;
    used += std::ranges::count(reads, true);
  }
  return static_cast<double>(used * kernel_[kColumns]) / static_cast<double>(block_rows_);
}

Lines::Place Lines::place(int64_t row, const Extent& tap) const {
  const int64_t index = index_of(row, tap);
  return {index / depth_, index % depth_, tap[kColumns] - (shifted_ ? index : 0)};
}

Lines::Line Lines::line_of(int64_t row, Extent tap) const {
  tap[kColumns] = shifted_ ? tap[kColumns] % depth_ : 0;
  if (block_rows_ == 1) return {0, tap};
  return {row * rows_.stride + tap[kRows] * rows_.dilation, {}};
}

int64_t Lines::index_of(int64_t row, const Extent& tap) const {
  if (block_rows_ > 1) return std::ranges::find(lines_, line_of(row, tap)) - lines_.begin();
  if (shifted_) return tap[kColumns] % depth_;
  return (tap[0] * kernel_[1] + tap[1]) * kernel_[kRows] + tap[kRows];
}

Interleaver::Interleaver(const Problem& problem, const StagedForm& form, const Lines& lines,
                         const Extent& largest_box, int64_t channels)
    : problem_(problem),
      form_(form),
      lines_(lines),
      channels_(channels),
      blocks_{largest_box[0], largest_box[1], ceil_div(largest_box[kRows], lines.block_rows()), 1},
      stager_(problem, form, largest_box, channels),
      stages_(lines.shifted() || problem.planar_input() ||
              !Stager::keeps_window(problem, kColumns)),
      row_pixels_(stager_.staged_length(kColumns, largest_box[kColumns])),
      row_bytes_(
          round_up(std::min(saturating_mul(row_pixels_, channels * 4), kMaxBytes), kCacheLine) +
          lines.depth() * kernels::kMaxVectorBytes) {}

InputStrides Interleaver::steps() const {
  InputStrides steps{dense_strides(blocks_, lines_.bundles()), {}};
  steps.outputs[kColumns] = stager_.steps().outputs[kColumns];
  steps.taps[kColumns] = stager_.steps().taps[kColumns];
  return steps;
}

int64_t Interleaver::bytes() const {
  return std::min(saturating_mul(rows(), row_bytes_), kMaxBytes);
}

int64_t Interleaver::scratch_bytes() const {
  if (!stages_) return bytes() + kStagedSlack;
  // Shifted lines run on past the end of their row.
  const int64_t overhang =
      lines_.shifted() ? lines_.depth() * stager_.input_strides().taps[kColumns] : 0;
  return round_up(bytes(), kCacheLine) + kStagedSlack + stager_.scratch_bytes() + overhang;
}

double Interleaver::cycles(const kernels::ConvolutionKernels& kernels) const {
  const double vectors = static_cast<double>(channels_) / kernels.lanes;
  // Mixing takes nearly as long for part of a vector of the source as for all of it.
  const double share = vectors / static_cast<double>(lines_.depth());
  const double mixes = channels_ == problem_.channels.inputs() ? share : std::ceil(share);
  const double pixel = mixes * static_cast<double>(lines_.depth()) + 0.3 * vectors;
  return 60 + static_cast<double>(rows()) * (15 + static_cast<double>(row_pixels_) * pixel) +
         (stages_ ? stager_.cycles(kernels) : 0);
}

void Interleaver::run(Isa isa, const kernels::DotKernels& dot, const std::byte* input,
                      const Box& box, ChannelRange channels, std::byte* scratch) const {
  std::byte* staged = stages_ ? scratch + round_up(bytes(), kCacheLine) + kStagedSlack : nullptr;
  if (stages_) stager_.stage(isa, input, box, channels, staged);
  const int64_t lanes = targets::kernels_for<kernels::ConvolutionKernels>(isa).lanes;

  const int64_t bundles = lines_.bundles();
  kernels::InterleaveJob job;
  job.pixel_stride = channels_ * 4;
  job.repeats = ceil_div(box.size[kRows], lines_.block_rows());
  job.repeat_stride = bundles * row_bytes_;
  // A kernel takes up to a panel's worth of channels.
  for (int64_t done = 0; done < channels.count; done += kernels::kMaxVectors * lanes) {
    const int64_t count = std::min(kernels::kMaxVectors * lanes, channels.count - done);
    const auto kernel =
        dot.interleave[form_.widens && !stages_ ? 1 : 0][ceil_div(count, lanes) - 1];
    job.source_bytes = count * (stages_ ? form_.bytes : form_.stored_bytes());
    for_each_index({box.size[0], box.size[1], bundles, 1}, [&](const Extent& at) {
      if (stages_) {
        read_staged(staged + done * form_.bytes, box, at, job);
      } else {
        read_input(input, box, {channels.first + done, count}, at, job);
      }
      const int64_t row = (at[0] * blocks_[1] + at[1]) * blocks_[kRows] * bundles + at[2];
      job.destination = scratch + row * row_bytes_ + done * 4;
      kernel(job);
    });
  }
}

void Interleaver::read_input(const std::byte* input, const Box& box, ChannelRange channels,
                             const Extent& at, kernels::InterleaveJob& job) const {
  const auto position = [&](int axis, int64_t output, int64_t tap) {
    const Axis& along = problem_.axes[axis];
    return (box.origin[axis] + output) * along.stride + tap * along.dilation - along.before;
  };
  const Axis& rows = problem_.axes[kRows];
  const Axis& columns = problem_.axes[kColumns];
  job.pixels = clip(position(kColumns, 0, 0), 1, columns.window(box.size[kColumns]), columns.input);
  for (int64_t slot = 0; slot < lines_.depth(); ++slot) {
    job.lines[slot] = {};
    const int64_t index = at[2] * lines_.depth() + slot;
    if (index >= std::ssize(lines_.all()) || job.pixels.inside == 0) continue;
    const Lines::Line& line = lines_.all()[index];
    const int64_t outer = position(0, at[0], line.tap[0]);
    const int64_t inner = position(1, at[1], line.tap[1]);
    if (outer < 0 || outer >= problem_.axes[0].input || inner < 0 ||
        inner >= problem_.axes[1].input)
      continue;
    const Extent first = {outer, inner, 0, position(kColumns, 0, 0) + job.pixels.before};
    job.lines[slot] = {input + dot(first, problem_.along(&Axis::input_stride)) +
                           channels.first * problem_.input.channel_stride,
                       position(kRows, 0, line.tap[kRows]) + line.rows};
  }
  job.rows = rows.input;
  job.source_row_stride = rows.input_stride;
  job.source_pixel_stride = columns.input_stride;
  job.readable = readable_bytes(problem_, job.pixels.inside, columns.input_stride, channels.first);
  job.recoding = form_.recoding;
  job.stored_padding = form_.stored_padding;
  job.rows_per_repeat = lines_.block_rows() * rows.stride;
}

void Interleaver::read_staged(const std::byte* staged, const Box& box, const Extent& at,
                              kernels::InterleaveJob& job) const {
  const InputStrides& strides = stager_.input_strides();
  for (int64_t slot = 0; slot < lines_.depth(); ++slot) {
    job.lines[slot] = {};
    const int64_t index = at[2] * lines_.depth() + slot;
    if (index >= std::ssize(lines_.all())) continue;
    const Lines::Line& line = lines_.all()[index];
    job.lines[slot] = {staged + dot({at[0], at[1]}, strides.outputs) + dot(line.tap, strides.taps),
                       line.rows};
  }
  job.rows = stager_.staged_length(kRows, box.size[kRows]);
  job.source_row_stride = stager_.strides()[kRows];
  job.source_pixel_stride = stager_.strides()[kColumns];
  job.readable = std::numeric_limits<int64_t>::max();
  job.pixels = {0, stager_.staged_length(kColumns, box.size[kColumns]), 0};
  job.recoding = {};
  job.stored_padding = 0;
  job.rows_per_repeat = lines_.block_rows() * stager_.steps().outputs[kRows];
}

}  // namespace fused_quant::convolution
