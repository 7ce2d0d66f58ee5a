// Convolution on kernels/convolution/sparse.h. The staged box is turned into lists, one for each
// chunk of each pixel's channels. A block of weights is one chunk of one tap, for one panel.
#include <algorithm>
#include <optional>

#include "ops/convolution/algorithm.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr int64_t kStrip = kernels::kMaxVectorBytes;
constexpr double kCacheShare = 0.6;
// Cycles to list a vector, to start and end a list, and to bring a row into the first cache.
constexpr double kListingCycles = 9;
constexpr double kListCycles = 10;
constexpr double kStripCycles = 8;
constexpr double kRowCycles = 1.5;

class Sparse final : public PackingAlgorithm {
 public:
  FQ_PLANNING Sparse(const Problem& problem, Isa isa, const kernels::SparseKernels& sparse,
                     int64_t strips, double density)
      : PackingAlgorithm("sparse_bytes", problem, isa, sparse.dot, DType::uint8,
                         Panels(1, problem.channels.outputs(), strips * kStrip, 1)),
        strips_(strips),
        channels_(problem.channels.inputs()),
        chunks_(ceil_div(channels_, kernels::kLongestChunk)),
        chunk_(ceil_div(channels_, chunks_)),
        entry_cycles_(density * sparse.entry_cycles()) {}

  bool needs_byte_epilogue() const override { return true; }
  bool lists_pixels() const override { return true; }

  double cache_share(const Extent& box) const override {
    // A third of the values, at three bytes each, take as much as the staged ones.
    return static_cast<double>(2 * stager_for(box).staged_bytes() +
                               volume(box) * panels().width() * 4) /
           (kCacheShare * kernels().cache_bytes);
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const Stager stager = stager_for(box);
    const auto blocks = static_cast<double>(problem().taps() * chunks_);
    const auto strips = static_cast<double>(strips_);
    const auto rows = blocks * static_cast<double>(chunk_);
    return {stager.cycles(kernels()) +
                kListingCycles * static_cast<double>(stager.staged_bytes()) / kStrip,
            static_cast<double>(volume(box)) *
                    (blocks * kListCycles +
                     strips * (blocks * kStripCycles + rows * entry_cycles_ * share_inside() +
                               4 * finish_cycles())) +
                strips * rows * kRowCycles,
            rows * panels().width()};
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& largest_box) override {
    const Stager& stager = stager_.emplace(stager_for(largest_box));
    FQ_TRY(check_step_reach(saturating_mul(stager.staged_bytes(), kernels::kLongestListStep)));
    rows_ = stager.staged_bytes() / stager.strides()[kRows];
    row_pixels_ = stager.staged_length(kColumns, largest_box[kColumns]);
    in_place_ = rows_ == 1 && !form().changes_values() && !problem().planar_input() &&
                std::ranges::all_of(problem().axes, &Axis::pointwise);
    const int64_t chunk_lists = rows_ * row_pixels_ + 1;
    const int64_t lists = chunks_ * chunk_lists;
    const int64_t entries =
        lists * round_up(chunk_, kernels::kLongestListStep) + kernels::kMaxVectorBytes;
    staged_ = reserve(stager.scratch_bytes());
    starts_ = reserve((lists + 1) * 4);
    values_ = reserve(entries);
    weight_rows_ = reserve(entries * 2);
    sums_ = reserve(volume(largest_box) * panels().width() * 4);
    input_offsets_ = reserve_offsets(volume(largest_box));
    output_offsets_ = reserve_offsets(volume(largest_box));

    Terms terms;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      int64_t first_term = 0;
      for_each_index(problem().along(&Axis::kernel), [&](const Extent& tap) {
        steps_.push_back(
            static_cast<int32_t>(chunk * chunk_lists + dot(tap, in_lists(stager.steps().taps))));
        for (int64_t c = chunk * chunk_; c < (chunk + 1) * chunk_; ++c)
          terms.push_back(c < channels_ ? static_cast<int32_t>(first_term + c) : kZeroWeight);
        first_term += channels_;
        const int64_t next_chunk = std::ssize(steps_) / problem().taps() % chunks_;
        needed_.push_back(static_cast<int32_t>((next_chunk + 1) * chunk_lists - 1));
      });
    }
    return pack_weights(filters, "", plain_source(filters, dot_kernels()), terms);
  }

  void run(const Task& task) const override {
    int64_t* input_offsets = offsets_at(task, input_offsets_);
    int64_t* output_offsets = offsets_at(task, output_offsets_);
    if (task.new_size) {
      fill_offsets(task.box.size, in_lists(stager_->steps().outputs), input_offsets);
      fill_offsets(task.box.size, task.output_strides, output_offsets);
    }
    const kernels::NonzeroLists lists{reinterpret_cast<uint32_t*>(task.scratch + starts_),
                                      reinterpret_cast<uint8_t*>(task.scratch + values_),
                                      reinterpret_cast<uint16_t*>(task.scratch + weight_rows_)};
    if (task.new_box) make_lists(task, lists);
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      const Panel panel = panels()[index];
      const kernels::ByteEpilogue epilogue = task.epilogue.byte_epilogue(panel);
      kernels().sparse.multiply[strips_ - 1](
          {.lists = lists,
           .input_offsets = input_offsets,
           .steps = steps_.data(),
           .needed = needed_.data(),
           .blocks = std::ssize(steps_),
           .weights = weights(index, panel),
           .block_bytes = chunk_ * panels().width(),
           .sums = task.scratch + sums_,
           .out = {output_of(task, panel), output_offsets, volume(task.box.size), panel.channels},
           .epilogue = &epilogue});
    }
  }

 private:
  Stager stager_for(const Extent& box) const { return {problem(), form(), box, channels_}; }

  void make_lists(const Task& task, const kernels::NonzeroLists& lists) const {
    const std::byte* source = task.scratch + staged_;
    int64_t pixel_stride = channels_;
    // A whole box of a pointwise layer may lie just as it would be staged.
    if (in_place_ && task.box.size[kColumns] == row_pixels_) {
      source = task.input + dot(task.box.origin, problem().along(&Axis::input_stride));
      pixel_stride = problem().axes[kColumns].input_stride;
    } else {
      stager_->stage(isa(), task.input, task.box, {0, channels_}, task.scratch + staged_);
    }
    kernels().sparse.list({source, rows_, stager_->strides()[kRows], row_pixels_, pixel_stride,
                           channels_, chunk_, static_cast<uint16_t>(panels().width()),
                           static_cast<uint32_t>(kernels::kLongestListStep / strips_), lists});
  }

  // From steps in rows, but in pixels along the columns.
  Extent in_lists(Extent steps) const {
    for (int axis = 0; axis < kColumns; ++axis) steps[axis] *= row_pixels_;
    return steps;
  }

  // Roughly the share of taps that miss the padding, which is all zeros.
  double share_inside() const {
    double share = 1;
    for (const Axis& axis : problem().axes) {
      const auto padding = static_cast<double>(axis.window(axis.output) - axis.input);
      share *= std::clamp(1 - padding / (3.0 * static_cast<double>(axis.output)), 0.5, 1.0);
    }
    return share;
  }

  int64_t strips_;
  int64_t channels_;
  int64_t chunks_;
  int64_t chunk_;
  double entry_cycles_;  // For each input, zero or not.

  std::optional<Stager> stager_;
  int64_t rows_ = 0;  // Of the staged array.
  int64_t row_pixels_ = 0;
  bool in_place_ = false;
  std::vector<int32_t> steps_;
  std::vector<int32_t> needed_;
  // Places in the scratch memory.
  int64_t staged_ = 0;
  int64_t starts_ = 0;
  int64_t values_ = 0;
  int64_t weight_rows_ = 0;
  int64_t sums_ = 0;
  int64_t input_offsets_ = 0;
  int64_t output_offsets_ = 0;
};

}  // namespace

FQ_PLANNING void propose_sparse(const Problem& problem, Isa isa, double density,
                                Algorithms& found) {
  const auto& sparse = targets::kernels_for<kernels::ConvolutionKernels>(isa).sparse;
  if (!problem.byte_results || problem.channels.groups > 1 || problem.channels.inputs() == 0)
    return;
  // A wider panel halves the work for each list, which pays even if its weights outgrow the first
  // cache.
  const bool wide = ceil_div(problem.channels.outputs(), kStrip) % 2 == 0;
  found.push_back(std::make_unique<Sparse>(problem, isa, sparse, wide ? 2 : 1, density));
}

}  // namespace fused_quant::convolution
