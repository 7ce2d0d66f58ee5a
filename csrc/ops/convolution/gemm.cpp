// Implicit GEMM: the algorithm for any convolution. A step is a few adjacent input channels of one
// tap. Where the input needs no padding or conversion, as in most pointwise layers, the kernels
// read it in place.
#include <algorithm>
#include <limits>
#include <optional>

#include "ops/convolution/algorithm.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

// Small boxes stay in the first cache, but each box streams all the weights through it.
constexpr double kLeastAllowance = 24 << 10;
constexpr double kMostAllowance = 320 << 10;
// Each plane is fetched apart from the others, and only long runs of it come fast.
constexpr double kPlanarAllowance = 96 << 10;
// A pointwise layer reads each input just once for each panel, so it gains more by long calls.
constexpr double kPointwiseAllowance = 160 << 10;
// Where one pair of tables serves all its boxes, they are kept with the plan.
constexpr int64_t kMostListedPixels = 1536;
// Stacks are tall, so that few rows are copied twice.
constexpr double kStackAllowance = 48 << 10;
constexpr double kCyclesPerStackedRun = 0.8;

// The taps of a row adjoin once staged, so few channels, as in a stem, can share steps.
bool joins_taps(const Problem& problem, const kernels::DotKernels& dot) {
  return problem.channels.group_inputs % dot.depth != 0 && problem.channels.groups == 1 &&
         problem.axes[kColumns].dilation == 1 && Stager::keeps_window(problem, kColumns);
}

// So can the rows, if each column of outputs gets its own stack of them.
bool can_stack(const Problem& problem, const kernels::DotKernels& dot) {
  const Axis& rows = problem.axes[kRows];
  const int64_t run = problem.axes[kColumns].kernel * problem.channels.group_inputs;
  return joins_taps(problem, dot) && run % dot.depth != 0 &&
         run * element_size(dot.input) <= kernels::kLongestRun && rows.kernel > 1 &&
         rows.dilation == 1 && Stager::keeps_window(problem, kRows) &&
         problem.taps() == rows.kernel * problem.axes[kColumns].kernel;
}

class Gemm final : public PackingAlgorithm {
 public:
  FQ_PLANNING Gemm(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                   const Panels& panels, bool stacks)
      : PackingAlgorithm(join("gemm_", dot.name), problem, isa, dot, dot.input, panels),
        stacks_(stacks) {
    const Channels& channels = problem.channels;
    const Axis& columns = problem.axes[kColumns];
    const bool ragged = channels.group_inputs % dot.depth != 0;
    if (joins_taps(problem, dot)) taps_per_run_ = stacks ? problem.taps() : columns.kernel;
    const int64_t runs = problem.taps() / taps_per_run_;
    step_count_ = round_up(runs * ceil_div(taps_per_run_ * channels.group_inputs, dot.depth),
                           std::max(dot.run, 1));
    in_place_ = channels.group_inputs == 0 || (!ragged && can_read_in_place());
  }

  bool lists_pixels() const override { return true; }
  int64_t table_bytes() const override { return listed_.size() * int64_t{sizeof(int64_t)}; }
  bool stretches() const override { return stretches_; }

  Extent granule() const override {
    // Planes are transposed a line at a time.
    if (problem().planar()) return {1, 1, 1, kCacheLine};
    // Whole tiles, if the pixels run along one axis.
    const bool flat = problem().axes[kRows].output == 1;
    return {1, 1, 1, flat ? int64_t{2} * dot_kernels().gemm.rows[panels().vectors() - 1] : 8};
  }

  double cache_share(const Extent& box) const override {
    if (volume(box) > kMostListedPixels && is_pointwise())
      return std::numeric_limits<double>::infinity();
    const double weights = panel_bytes() * static_cast<double>(panels().count());
    // Narrower panels share the lines of the output, which must stay in the first cache for them.
    const bool fills_lines = 4 * panels().lanes() >= kCacheLine;
    const double least = problem().planar() ? kPlanarAllowance
                                            : (is_pointwise() && fills_lines ? kPointwiseAllowance
                                                                             : kLeastAllowance);
    const double allowance = std::clamp(weights, least, kMostAllowance);
    const auto pixels = static_cast<double>(volume(box));
    // Outputs are only written, so they count for less.
    const auto outputs =
        static_cast<double>(problem().channels.outputs() * element_size(problem().output.dtype));
    if (stacks_)
      return static_cast<double>(box[kColumns] * stack_bytes(box) * box[0] * box[1]) /
             kStackAllowance;
    return (static_cast<double>(stager_for(box).staged_bytes()) + pixels * (16 + outputs / 4)) /
           allowance;
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const int64_t pixels = volume(box);
    const int64_t stacking =
        stacks_ ? pixels / box[kRows] * (problem().axes[kRows].window(box[kRows]) + 3) : 0;
    return {stager_for(box).cycles(kernels()) * (in_place_ ? 0.5 : 1) +
                static_cast<double>(stacking) * kCyclesPerStackedRun,
            tile_cycles(dot_kernels().gemm, pixels, static_cast<double>(step_count_)) +
                static_cast<double>(pixels) * finish_cycles(),
            panel_bytes()};
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& largest_box) override {
    if (in_place_) {
      for (int i = 0; i < kAxes; ++i) {
        const Axis& axis = problem().axes[i];
        strides_.outputs[i] = axis.output > 1 ? axis.stride * axis.input_stride : 0;
        strides_.taps[i] = axis.dilation * axis.input_stride;
      }
    } else {
      stager_ = stager_for(largest_box);
      FQ_TRY(check_step_reach(stager_->staged_bytes()));
      strides_ = stager_->input_strides();
      staged_ = reserve(stager_->scratch_bytes());
    }
    if (stacks_) {
      const int64_t stack = stack_bytes(largest_box);
      const int64_t plane = stack * largest_box[kColumns];
      strides_.outputs = {plane * largest_box[1], plane, run_bytes() * problem().axes[kRows].stride,
                          stack};
      stacked_ = reserve(largest_box[0] * strides_.outputs[0] + kernels::kLongestRun);
    }
    const Extent outputs = problem().along(&Axis::output);
    stretches_ = is_pointwise() && volume(outputs) == outputs[kColumns];
    const bool whole_rows = largest_box == Extent{1, 1, largest_box[kRows], outputs[kColumns]};
    if (stretches_ || (is_pointwise() && whole_rows)) {
      Extent longest = largest_box;
      if (stretches_) longest[kColumns] += longest[kColumns] / 2;
      FQ_ASSIGN(listed_, Buffer<int64_t>::allocate(2 * volume(longest)));
      fill_offsets(longest, strides_.outputs, listed_.data());
      fill_offsets(longest, problem().along(&Axis::output_stride), &listed_[volume(longest)]);
    } else {
      input_offsets_ = reserve_offsets(volume(largest_box));
      output_offsets_ = reserve_offsets(volume(largest_box));
    }
    return pack_weights(filters, join(taps_per_run_), plain_source(filters, dot_kernels()),
                        list_steps());
  }

  void run(const Task& task) const override {
    const bool listed = listed_.size() > 0;
    int64_t* input_offsets = listed ? listed_.data() : offsets_at(task, input_offsets_);
    int64_t* output_offsets =
        listed ? &listed_[listed_.size() / 2] : offsets_at(task, output_offsets_);
    if (task.new_size && !listed) {
      fill_offsets(task.box.size, strides_.outputs, input_offsets);
      fill_offsets(task.box.size, task.output_strides, output_offsets);
    }
    const Channels& channels = problem().channels;
    if (stager_ && task.new_box) {
      stager_->stage(isa(), task.input, task.box, {0, channels.inputs()}, task.scratch + staged_);
      if (stacks_) stack(task);
    }
    const std::byte* input = stager_ ? task.scratch + (stacks_ ? stacked_ : staged_)
                                     : task.input + dot(task.box.origin, strides_.outputs);
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      const Panel panel = panels()[index];
      task.epilogue.run(
          dot_kernels(), dot_kernels().gemm, panel,
          {.input = input + panel.group * channels.group_inputs * form().bytes,
           .input_offsets = input_offsets,
           .steps = steps_.data(),
           .step_count = step_count_,
           .weights = weights(index, panel),
           .out = {output_of(task, panel), output_offsets, volume(task.box.size), panel.channels}},
          task.epilogue_scratch);
    }
  }

 private:
  bool is_pointwise() const { return in_place_ && !problem().planar() && problem().taps() == 1; }

  int64_t run_bytes() const {
    return problem().axes[kColumns].kernel * problem().channels.inputs() * form().bytes;
  }
  int64_t stack_bytes(const Extent& box) const {
    return problem().axes[kRows].window(box[kRows]) * run_bytes();
  }

  void stack(const Task& task) const {
    const Extent& size = task.box.size;
    const Extent& from = stager_->input_strides().outputs;
    for_each_index({size[0], size[1], 1, 1}, [&](const Extent& plane) {
      kernels().stack({task.scratch + staged_ + dot(plane, from), size[kColumns], from[kColumns],
                       problem().axes[kRows].window(size[kRows]), stager_->strides()[kRows],
                       run_bytes(), task.scratch + stacked_ + dot(plane, strides_.outputs),
                       strides_.outputs[kColumns]});
    });
  }

  bool can_read_in_place() const {
    if (form().changes_values() || problem().planar_input()) return false;
    int64_t reach = problem().channels.inputs() * form().bytes;
    for (const Axis& axis : problem().axes) {
      if (axis.reads_padding()) return false;
      reach += (axis.window(1) - 1) * std::abs(axis.input_stride);
    }
    return reach <= INT32_MAX;
  }

  Stager stager_for(const Extent& box) const {
    return {problem(), form(), box, problem().channels.inputs()};
  }

  double panel_bytes() const {
    return static_cast<double>(step_count_ * panels().lanes() * step_bytes(dot_kernels())) *
           panels().mean_vectors();
  }

  // The last step of a run may reach past it. It finds staged bytes there, and zero weights.
  Terms list_steps() {
    const int64_t depth = dot_kernels().depth;
    const int64_t run_length = taps_per_run_ * problem().channels.group_inputs;
    Extent runs = problem().along(&Axis::kernel);
    if (taps_per_run_ > 1) runs[kColumns] = 1;
    if (stacks_) runs[kRows] = 1;
    Terms terms;
    int64_t first_term = 0;
    for_each_index(runs, [&](const Extent& tap) {
      for (int64_t i = 0; i < round_up(run_length, depth); ++i) {
        if (i % depth == 0) {
          steps_.push_back(static_cast<int32_t>(dot(tap, strides_.taps) + i * form().bytes));
        }
        terms.push_back(i < run_length ? static_cast<int32_t>(first_term + i) : kZeroWeight);
      }
      first_term += run_length;
    });
    steps_.resize(step_count_, 0);
    terms.resize(step_count_ * depth, kZeroWeight);
    return terms;
  }

  bool stacks_;
  int64_t taps_per_run_ = 1;
  int64_t step_count_;
  bool in_place_;
  bool stretches_ = false;
  std::optional<Stager> stager_;
  InputStrides strides_{};
  std::vector<int32_t> steps_;
  Buffer<int64_t> listed_;  // The offsets of a pointwise layer's inputs, and then of its outputs.
  // Places in the scratch memory.
  int64_t staged_ = 0;
  int64_t stacked_ = 0;
  int64_t input_offsets_ = 0;
  int64_t output_offsets_ = 0;
};

}  // namespace

FQ_PLANNING void propose_gemm(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                              Algorithms& found) {
  const int64_t lanes = targets::kernels_for<kernels::ConvolutionKernels>(isa).lanes;
  const Channels& channels = problem.channels;
  // A last panel of one vector is slow, so it is evened out with the one before.
  const int64_t total = ceil_div(channels.group_outputs, lanes);
  const int64_t widest = dot.gemm.max_vectors;
  const bool uneven = widest > 2 && total % widest == 1 && total < 3 * widest;
  const Panels panels(channels.groups, channels.group_outputs, lanes, uneven ? widest - 1 : widest);
  for (const bool stacks : {false, true}) {
    if (!stacks || can_stack(problem, dot))
      found.push_back(std::make_unique<Gemm>(problem, isa, dot, panels, stacks));
  }
}

}  // namespace fused_quant::convolution
