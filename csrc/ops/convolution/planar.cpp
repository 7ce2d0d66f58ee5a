// Pointwise layers from planes of bytes to planes of bytes, as in NCHW, with no transposition.
// A strip of pixels from every input plane is interleaved, and then multiplied by each filter.
#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/convolution/algorithm.h"

namespace fused_quant::convolution {
namespace {

constexpr int64_t kPanelChannels = int64_t{6} * kernels::kPlanarRows;
constexpr double kLeastAllowance = 24 << 10;
// Each plane is fetched apart from the others, and only runs of several lines come fast.
constexpr int64_t kLeastRun = 256;

class Planar final : public PackingAlgorithm {
 public:
  FQ_PLANNING Planar(const Problem& problem, Isa isa, const kernels::DotKernels& dot)
      : PackingAlgorithm(join("planar_", dot.name), problem, isa, dot, dot.input,
                         Panels(1, problem.channels.outputs(), kPanelChannels, 1)),
        strip_(int64_t{dot.planar_vectors} * kernels().lanes),
        step_count_(ceil_div(problem.channels.inputs(), dot.depth)) {}

  Extent granule() const override { return {1, 1, 1, strip_}; }
  bool writes_planes() const override { return true; }
  bool needs_byte_epilogue() const override { return true; }

  double cache_share(const Extent& box) const override {
    if (volume(box) > box[kColumns]) return std::numeric_limits<double>::infinity();
    return static_cast<double>(box[kColumns] * step_count_ * 4) /
           std::max(kLeastAllowance, static_cast<double>(kLeastRun * step_count_ * 4));
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const auto vectors =
        static_cast<double>(ceil_div(box[kColumns], strip_) * dot_kernels().planar_vectors);
    const auto steps = static_cast<double>(step_count_);
    const double channels =
        static_cast<double>(problem().channels.outputs()) / static_cast<double>(panels().count());
    return {
        100 + vectors * steps * 2,
        vectors * (10 + channels * (steps * dot_kernels().cycles + 8 * kernels().cycles_per_op)),
        channels * steps * 4};
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& largest_box) override {
    FQ_TRY(check_step_reach(step_count_ * kPanelChannels * 4));
    interleaved_ = reserve(ceil_div(largest_box[kColumns], strip_) * strip_bytes() + kStagedSlack);
    for (int64_t c = 0; c < kPanelChannels; ++c) {
      filter_offsets_[c] = 4 * c;
      plane_offsets_[c] = c * problem().output.channel_stride;
    }
    for (int64_t step = 0; step < step_count_; ++step) {
      steps_.push_back(static_cast<int32_t>(step * kPanelChannels * 4));
    }
    Terms terms(step_count_ * dot_kernels().depth, kZeroWeight);
    std::iota(terms.begin(), terms.begin() + filters.size(), 0);
    return pack_weights(filters, "", plain_source(filters, dot_kernels()), terms);
  }

  void run(const Task& task) const override {
    const int64_t pixels = task.box.size[kColumns];
    if (task.new_box) {
      const int64_t whole = pixels / strip_;
      if (whole > 0) interleave(task, 0, whole, strip_);
      if (pixels % strip_ != 0) interleave(task, whole, 1, pixels % strip_);
    }
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      const Panel panel = panels()[index];
      const kernels::ByteEpilogue epilogue = task.epilogue.byte_epilogue(panel);
      std::byte* planes = task.output + panel.first * problem().output.channel_stride;
      for (int64_t strip = 0, pixel = 0; pixel < pixels; ++strip, pixel += strip_) {
        dot_kernels().planar({.input = weights(index, panel),
                              .input_offsets = filter_offsets_.data(),
                              .steps = steps_.data(),
                              .step_count = step_count_,
                              .weights = task.scratch + interleaved_ + strip * strip_bytes(),
                              .out = {planes + pixel, plane_offsets_.data(), panel.channels,
                                      std::min(strip_, pixels - pixel)},
                              .epilogue = &epilogue});
      }
    }
  }

 private:
  int64_t strip_bytes() const { return step_count_ * strip_ * 4; }

  // To the kernel, the planes are rows, the strips are pixels and the pixels are channels.
  void interleave(const Task& task, int64_t first_strip, int64_t strips, int64_t pixels) const {
    const std::byte* first = task.input +
                             dot(task.box.origin, problem().along(&Axis::input_stride)) +
                             first_strip * strip_;
    dot_kernels().interleave[form().widens ? 1 : 0][dot_kernels().planar_vectors - 1](
        {.lines = {{first, 0}, {first, 1}, {first, 2}, {first, 3}},
         .rows = problem().channels.inputs(),
         .source_row_stride = problem().input.channel_stride,
         .source_pixel_stride = strip_,
         .source_bytes = pixels,
         .readable = strips * pixels,
         .pixels = {0, strips, 0},
         .recoding = form().recoding,
         .destination = task.scratch + interleaved_ + first_strip * strip_bytes(),
         .pixel_stride = strip_bytes(),
         .repeats = step_count_,
         .rows_per_repeat = dot_kernels().depth,
         .repeat_stride = strip_ * 4});
  }

  int64_t strip_;  // The pixels in one tile.
  int64_t step_count_;
  std::vector<int32_t> steps_;
  std::array<int64_t, kPanelChannels> filter_offsets_{};
  std::array<int64_t, kPanelChannels> plane_offsets_{};
  int64_t interleaved_ = 0;  // A place in the scratch memory.
};

}  // namespace

FQ_PLANNING void propose_planar(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                                Algorithms& found) {
  const Axis& columns = problem.axes[kColumns];
  const auto pointwise = [](const Axis& axis) { return axis.pointwise(); };
  if (dot.planar != nullptr && problem.byte_results && element_size(problem.input.dtype) == 1 &&
      problem.channels.groups == 1 && problem.channels.inputs() > 0 && columns.input_stride == 1 &&
      columns.output_stride == 1 && std::ranges::all_of(problem.axes, pointwise)) {
    found.push_back(std::make_unique<Planar>(problem, isa, dot));
  }
}

}  // namespace fused_quant::convolution
