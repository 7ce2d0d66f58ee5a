// 3x3 depthwise convolution on kernels/convolution/sliding.h, which reads the input in place.
//
// If the channels do not fill whole vectors and the pixels adjoin, a row is taken as one run of
// bytes. Its weights then repeat with a period of several pixels, and no lane is wasted. With a
// stride, a strip of that run may come from two pixels that lie apart.
#include <algorithm>
#include <numeric>

#include "ops/convolution/algorithm.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr int64_t kStrip = kernels::kMaxVectorBytes;
constexpr int64_t kStripWeightBytes = 3 * 4 * kStrip;
constexpr int64_t kLongestPeriod = 64 * kStrip;
// A strip's lines stay in the first cache for its neighbours, and a box in the second.
constexpr double kMostRows = 32;
constexpr double kAllowance = 256 << 10;
constexpr int64_t kCachedBytes = 4 << 20;

class Sliding final : public PackingAlgorithm {
 public:
  // A flat row has one panel, since its strips do not keep to any range of channels.
  FQ_PLANNING Sliding(const Problem& problem, Isa isa, const kernels::DotKernels& dot, bool flat)
      : PackingAlgorithm(
            "sliding_bytes", problem, isa, dot, dot.input,
            Panels(1, problem.channels.groups, kStrip / 4, flat ? problem.channels.groups : 4)),
        flat_(flat),
        channels_(problem.channels.groups),
        period_(flat ? std::lcm(channels_, kStrip) : round_up(channels_, kStrip)) {}

  bool needs_byte_epilogue() const override { return true; }
  Extent granule() const override { return {1, 1, problem().axes[kRows].output > 64 ? 8 : 1, 1}; }

  double cache_share(const Extent& box) const override {
    const int64_t rows = problem().axes[kRows].window(box[kRows]);
    return std::max(static_cast<double>(rows) / kMostRows,
                    static_cast<double>(volume(box) * (flat_ ? channels_ : kStrip)) / kAllowance);
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const int64_t strips = flat_ ? ceil_div(box[kColumns] * channels_, kStrip) : box[kColumns];
    const int64_t calls = flat_ && period_ > kStrip ? strips : 1;
    const int64_t rows = problem().axes[kRows].window(box[kRows]);
    const auto planes = static_cast<double>(box[0] * box[1]);
    return {0, planes * static_cast<double>(40 * calls + strips * (5 + 3 * rows + 8 * box[kRows])),
            static_cast<double>((flat_ ? period_ / kStrip : 1) * kStripWeightBytes)};
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& /*largest_box*/) override {
    const FilterSource source{filters.size(), [&](int64_t lane, float* values) {
                                const int64_t place = lane % kStrip;
                                const int64_t channel =
                                    lane - place + place % 16 / 4 * 16 + place / 16 * 4 + place % 4;
                                filters.read(channel % channels_, false, values);
                              }};
    const Terms terms = {0, 1, 2, kZeroWeight, 3, 4, 5, kZeroWeight, 6, 7, 8, kZeroWeight};
    FQ_ASSIGN(weights_, filters.packed(join(name(), "/", period_), [&] {
      return pack(source, terms, Panels(1, period_, kStrip / 4, 4), dot_kernels());
    }));
    return {};
  }

  void run(const Task& task) const override {
    const Axis& rows = problem().axes[kRows];
    const Axis& columns = problem().axes[kColumns];
    const Box& box = task.box;
    kernels::SlidingJob job{
        .rows = rows.input,
        .row_stride = rows.input_stride,
        .row_end = (columns.input - 1) * columns.input_stride + channels_,
        .first_row = box.origin[kRows] * rows.stride - rows.before,
        .tap_stride = columns.dilation * columns.input_stride,
        .step = columns.stride * (flat_ ? kStrip : columns.input_stride),
        .stored_padding = static_cast<uint8_t>(form().stored_padding),
        .flip = static_cast<uint8_t>(form().recoding.flip),
        .out_rows = box.size[kRows],
        .out_row_stride = rows.output_stride,
        .out_step = flat_ ? kStrip : columns.output_stride,
        .streams = volume(problem().along(&Axis::output)) * channels_ > kCachedBytes};
    const int64_t position =
        (box.origin[kColumns] * columns.stride - columns.before) * columns.input_stride;
    const int64_t out_end = (box.size[kColumns] - 1) * columns.output_stride + channels_;
    const int64_t gap = flat_ ? (columns.stride - 1) * channels_ : 0;
    // Each call takes the strips that share weights, or just one where the next has others.
    const bool singly = flat_ && period_ > kStrip;
    const int64_t end = singly ? out_end : std::min(task.end_panel * kStrip, channels_);
    for_each_index({box.size[0], box.size[1], 1, 1}, [&](const Extent& plane) {
      job.input = task.input;
      for (const int axis : {0, 1}) {
        const Axis& along = problem().axes[axis];
        job.input += (box.origin[axis] + plane[axis]) * along.stride * along.input_stride;
      }
      int64_t phase = task.first_panel * kStrip;
      int64_t channel = phase;
      job.position = position + phase;
      for (int64_t first = phase; first < end; first += kStrip) {
        const kernels::ByteEpilogue epilogue = task.epilogue.byte_epilogue({.first = channel});
        job.channels = flat_ && gap == 0 ? kStrip : std::min(kStrip, channels_ - channel);
        job.gap = job.channels < kStrip ? gap : 0;
        job.weights = weights_->data() + phase / kStrip * kStripWeightBytes;
        job.out = task.output + dot(plane, task.output_strides) + first;
        job.out_end = singly ? std::min(kStrip, out_end - first) : out_end - first;
        job.epilogue = &epilogue;
        kernels().slide[rows.stride - 1](job);
        phase = phase + kStrip == period_ ? 0 : phase + kStrip;
        job.position += kStrip;
        for (channel += kStrip; channel >= channels_; channel -= channels_) job.position += gap;
      }
    });
  }

 private:
  bool flat_;
  int64_t channels_;
  int64_t period_;  // The bytes of a row that the weights cover.
  PackedWeights weights_;
};

}  // namespace

FQ_PLANNING void propose_sliding(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                                 Algorithms& found) {
  const Axis& rows = problem.axes[kRows];
  const Axis& columns = problem.axes[kColumns];
  const int64_t channels = problem.channels.groups;
  if (targets::kernels_for<kernels::ConvolutionKernels>(isa).slide[0] == nullptr ||
      dot.input != DType::uint8 || !problem.byte_results || problem.planar() ||
      problem.channels.inputs() != channels || problem.channels.outputs() != channels ||
      problem.along(&Axis::kernel) != Extent{1, 1, 3, 3} || rows.stride > 2 || rows.dilation > 1 ||
      std::min(columns.input_stride, columns.output_stride) < channels) {
    return;
  }
  for (const int axis : {0, 1}) {
    if (problem.axes[axis].before != 0 || problem.axes[axis].reads_padding()) return;
  }
  found.push_back(std::make_unique<Sliding>(problem, isa, dot, false));
  const bool spans_two_at_most = channels + std::gcd(channels, kStrip) >= kStrip;
  if (channels % kStrip != 0 && (columns.stride == 1 || (rows.stride == 2 && spans_two_at_most)) &&
      columns.input_stride == channels && columns.output_stride == channels &&
      std::lcm(channels, kStrip) <= kLongestPeriod) {
    found.push_back(std::make_unique<Sliding>(problem, isa, dot, true));
  }
}

}  // namespace fused_quant::convolution
