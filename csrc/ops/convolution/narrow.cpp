// Pointwise layers from pixels to a few planes, such as the head of a segmentation network.
#include <algorithm>
#include <limits>

#include "ops/convolution/algorithm.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr int64_t kStrip = kernels::kMaxVectorBytes;
constexpr int64_t kGroup = kStrip / 4;  // The pixels that the kernel takes at once.
constexpr int64_t kMostOutputs = 8;
constexpr int64_t kMostInputs = 4096;  // The sums and any whole bias then fit int32.
constexpr double kAllowance = 24 << 10;

int64_t pixels_in_vector(const Problem& problem) {
  const int64_t inputs = problem.channels.inputs();
  const bool adjoin = problem.axes[kColumns].input_stride == inputs;
  return adjoin && (2 * inputs == kStrip || 4 * inputs == kStrip) ? kStrip / inputs : 1;
}

class Narrow final : public PackingAlgorithm {
 public:
  FQ_PLANNING Narrow(const Problem& problem, Isa isa, const kernels::DotKernels& dot)
      : PackingAlgorithm("narrow_bytes", problem, isa, dot, dot.input,
                         Panels(1, problem.channels.outputs(), 1, 1)),
        padded_inputs_(round_up(problem.channels.inputs(), kStrip)),
        shared_(pixels_in_vector(problem)) {}

  Extent granule() const override { return {1, 1, 1, kGroup}; }
  bool writes_planes() const override { return true; }

  double cache_share(const Extent& box) const override {
    if (volume(box) > box[kColumns]) return std::numeric_limits<double>::infinity();
    return static_cast<double>(box[kColumns] * problem().channels.inputs()) / kAllowance;
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const int64_t strips = padded_inputs_ / kStrip;
    const int64_t cycles = 80 + ceil_div(box[kColumns], kGroup) * (22 + 12 * strips) / shared_;
    return {0, static_cast<double>(cycles), static_cast<double>(padded_inputs_)};
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& largest_box) override {
    sums_ = reserve((largest_box[kColumns] + kGroup) * 4);
    Terms terms(padded_inputs_, kZeroWeight);
    for (int64_t i = 0; i < filters.size() * shared_; ++i)
      terms[i] = static_cast<int32_t>(i % filters.size());
    return pack_weights(filters, join(shared_), plain_source(filters, dot_kernels()), terms);
  }

  void run(const Task& task) const override {
    const Extent strides = problem().along(&Axis::input_stride);
    const int64_t pixels = task.box.size[kColumns];
    auto* sums = reinterpret_cast<int32_t*>(task.scratch + sums_);
    for (int64_t channel = task.first_panel; channel < task.end_panel; ++channel) {
      kernels().narrow[shared_ / 2]({task.input + dot(task.box.origin, strides), strides[kColumns],
                                     pixels, problem().channels.inputs(),
                                     static_cast<uint8_t>(form().recoding.flip),
                                     weights(channel, panels()[channel]), sums});
      task.epilogue.finish_plane(sums, channel, pixels,
                                 task.output + channel * problem().output.channel_stride);
    }
  }

 private:
  int64_t padded_inputs_;
  int64_t shared_;    // The pixels in a vector.
  int64_t sums_ = 0;  // A place in the scratch memory.
};

}  // namespace

FQ_PLANNING void propose_narrow(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                                Algorithms& found) {
  const Axis& columns = problem.axes[kColumns];
  const Channels& channels = problem.channels;
  if (targets::kernels_for<kernels::ConvolutionKernels>(isa).narrow[0] != nullptr &&
      dot.input == DType::uint8 && problem.float_formula && !problem.planar_input() &&
      channels.groups == 1 && channels.inputs() > 0 && channels.inputs() <= kMostInputs &&
      channels.outputs() <= kMostOutputs &&
      columns.output_stride == element_size(problem.output.dtype) &&
      std::ranges::all_of(problem.axes, &Axis::pointwise)) {
    found.push_back(std::make_unique<Narrow>(problem, isa, dot));
  }
}

}  // namespace fused_quant::convolution
