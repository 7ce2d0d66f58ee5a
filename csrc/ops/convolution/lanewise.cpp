// Depthwise convolution and narrow groups, where each lane of a vector needs inputs of its own.
// For each panel, the input passes through up to three small arrays:
//   staged       the channels that the panel reads;
//   interleaved  unless a group's channels fill whole lanes: each lane then holds one channel of
//                several lines, which are rows of the kernel, or its taps if it has one row;
//   spread       unless each output has one input: a lane is copied to every output that reads it.
// Adjacent output rows read mostly the same lines, so a block of them shares one interleaving,
// each with its weights in other places.
#include <algorithm>
#include <optional>

#include "ops/convolution/algorithm.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr double kAllowance = 40 << 10;
constexpr int64_t kLaneBytes = 4;
constexpr int64_t kSlack = (kernels::kMaxVectors + 1) * kernels::kMaxVectorBytes;
// Past this, the spread array outgrows the cache and GEMM wastes less.
constexpr int64_t kMostGroupInputs = 32;

// Input that is interleaved: `rows` and `tap` from an output block's first input.
struct Line {
  int64_t rows;
  Extent tap;

  bool operator==(const Line&) const = default;
};

// The arrays for one size of box. `source` is the last of them before spreading.
struct Arrays {
  Stager stager;
  Extent blocks;       // Of rows, and single outputs on the other axes.
  int64_t row_pixels;  // Staged.
  int64_t source_rows;
  int64_t source_row_bytes;
};

class Lanewise final : public PackingAlgorithm {
 public:
  Lanewise(const Problem& problem, Isa isa, const kernels::DotKernels& dot, const Panels& panels,
           int64_t block_rows)
      : PackingAlgorithm(join("lanewise_", dot.name), problem, isa, dot, dot.input, panels),
        block_rows_(block_rows),
        interleaves_(problem.channels.group_inputs % dot.depth != 0),
        spreads_(problem.channels.group_inputs > 1 || problem.channels.group_outputs > 1),
        units_(problem.channels.group_inputs / (interleaves_ ? 1 : dot.depth)),
        one_row_(problem.taps() == problem.axes[kColumns].kernel) {
    // Which groups a panel spans repeats after group_outputs panels at most.
    const int64_t distinct = std::min(panels.count(), problem.channels.group_outputs);
    for (int64_t i = 0; i < distinct; ++i) pitch_ = std::max(pitch_, inputs_of(panels[i]).count);
    if (interleaves_) list_lines();
  }

  Extent granule() const override { return {1, 1, block_rows_, 4}; }

  double cache_share(const Extent& box) const override {
    const Arrays arrays = arrays_for(box);
    return static_cast<double>(arrays.stager.staged_bytes() + interleaved_bytes(arrays) +
                               spread_bytes(arrays)) /
           kAllowance;
  }

  BoxCost cost(const Extent& box) const override {
    const Arrays arrays = arrays_for(box);
    const int64_t pixels = volume(box);
    const int64_t bundles = one_row_ ? std::ssize(lines_) : bundles_;
    const int64_t columns = one_row_ ? 1 : problem().axes[kColumns].kernel;
    const int64_t taps =
        one_row_ ? ceil_div(problem().taps(), dot_kernels().depth) : bundles * columns;
    const int64_t steps = (interleaves_ ? taps : problem().taps()) * units_;
    const double vectors = static_cast<double>(interleaved_bytes(arrays) + spread_bytes(arrays)) /
                           static_cast<double>(kLaneBytes * panels().lanes());
    return {50,
            arrays.stager.cycles(kernels()) + 1.2 * vectors +
                10 * static_cast<double>(arrays.source_rows) +
                static_cast<double>(block_rows_) *
                    tile_cycles(dot_kernels().lanewise, ceil_div(pixels, block_rows_), steps) +
                static_cast<double>(pixels) * finish_cycles(),
            static_cast<double>(block_rows_ * steps * panels().width() * kLaneBytes)};
  }

  Status prepare(const Filters& filters, const Extent& largest_box) override {
    const Arrays& arrays = arrays_.emplace(arrays_for(largest_box));
    const Stager& stager = arrays.stager;
    FQ_TRY(check_step_reach(
        std::max({stager.staged_bytes(), interleaved_bytes(arrays), spread_bytes(arrays)})));
    const InputStrides& staged = stager.input_strides();
    for (const Line& line : lines_) {
      line_offsets_.push_back(line.rows * stager.strides()[kRows] + dot(line.tap, staged.taps));
    }
    if (interleaves_) line_offsets_.resize(round_up(std::ssize(lines_), dot_kernels().depth), 0);
    const int64_t overhang = one_row_ && interleaves_ ? std::ranges::max(line_offsets_) : 0;
    staged_ = reserve(stager.scratch_bytes() + overhang);
    interleaved_ = reserve(interleaved_bytes(arrays) + kSlack);
    spread_ = reserve(spread_bytes(arrays));
    input_offsets_ = reserve_offsets(volume(arrays.blocks));
    output_offsets_ = reserve_offsets(volume(arrays.blocks));
    set_strides(arrays);
    const Axis& rows = problem().axes[kRows];
    const std::string format =
        join(block_rows_, ",", rows.stride, ",", rows.kernel, ",", problem().axes[kColumns].kernel);
    return pack_weights(filters, format, plain_source(filters, dot_kernels()), list_steps());
  }

  void run(const Task& task) const override {
    const Extent& size = task.box.size;
    int64_t* input_offsets = offsets_at(task, input_offsets_);
    int64_t* output_offsets = offsets_at(task, output_offsets_);
    if (task.new_size) {
      // Blocks go outermost, so that the rows which a last, short block lacks end the tables.
      const Extent blocks = {ceil_div(size[kRows], block_rows_), size[0], size[1], size[kColumns]};
      const Extent& in = strides_.outputs;
      const Extent& out = task.output_strides;
      fill_offsets(blocks, {in[kRows], in[0], in[1], in[kColumns]}, input_offsets);
      fill_offsets(blocks, {out[kRows] * block_rows_, out[0], out[1], out[kColumns]},
                   output_offsets);
    }
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      const Panel panel = panels()[index];
      const std::byte* input = lay_out(task, panel);
      for (int64_t row = 0; row < std::min(block_rows_, size[kRows]); ++row) {
        const int64_t pixels =
            ceil_div(size[kRows] - row, block_rows_) * size[0] * size[1] * size[kColumns];
        task.epilogue.run(dot_kernels(), dot_kernels().lanewise, panel,
                          {.input = input,
                           .input_offsets = input_offsets,
                           .steps = steps_.data() + first_steps_[row],
                           .step_count = first_steps_[row + 1] - first_steps_[row],
                           .weights = weights(index, panel, first_steps_[row]),
                           .out = {output_of(task, panel) + row * task.output_strides[kRows],
                                   output_offsets, pixels, panel.channels}},
                          task.epilogue_scratch);
      }
    }
  }

 private:
  ChannelRange inputs_of(const Panel& panel) const {
    if (!spreads_) return {panel.first, panel.channels};
    const Channels& channels = problem().channels;
    const int64_t first = panel.first / channels.group_outputs;
    const int64_t end = ceil_div(panel.first + panel.channels, channels.group_outputs);
    return {first * channels.group_inputs, (end - first) * channels.group_inputs};
  }

  // The line that holds a tap of one row of a block. Its column is the step's to add.
  Line line_of(int64_t row, Extent tap) const {
    if (one_row_) return {0, {0, 0, 0, tap[kColumns] % dot_kernels().depth}};
    tap[kColumns] = 0;
    if (block_rows_ == 1) return {0, tap};
    const Axis& rows = problem().axes[kRows];
    return {row * rows.stride + std::exchange(tap[kRows], 0) * rows.dilation, tap};
  }

  int64_t line_index(int64_t row, const Extent& tap) const {
    if (block_rows_ > 1) return std::ranges::find(lines_, line_of(row, tap)) - lines_.begin();
    if (one_row_) return tap[kColumns] % dot_kernels().depth;
    const Extent kernel = problem().along(&Axis::kernel);
    return (tap[0] * kernel[1] + tap[1]) * kernel[kRows] + tap[kRows];
  }

  void list_lines() {
    Extent taps = problem().along(&Axis::kernel);
    taps[kColumns] = one_row_ ? std::min<int64_t>(taps[kColumns], dot_kernels().depth) : 1;
    for (int64_t row = 0; row < block_rows_; ++row) {
      for_each_index(taps, [&](const Extent& tap) {
        if (row == 0 || line_index(row, tap) == std::ssize(lines_))
          lines_.push_back(line_of(row, tap));
      });
    }
    bundles_ = ceil_div(std::ssize(lines_), dot_kernels().depth);
  }

  Arrays arrays_for(const Extent& box) const {
    const Stager stager(problem(), form(), box, pitch_);
    const Extent blocks = {box[0], box[1], ceil_div(box[kRows], block_rows_), box[kColumns]};
    const int64_t pixels = stager.staged_length(kColumns, box[kColumns]);
    const int64_t row_bytes = stager.strides()[kRows];
    if (!interleaves_)
      return {stager, blocks, pixels, stager.staged_bytes() / row_bytes, row_bytes};
    return {
        stager, blocks, pixels, blocks[0] * blocks[1] * blocks[kRows] * bundles_,
        round_up(pixels * pitch_ * form().bytes, kernels::kMaxVectorBytes) * dot_kernels().depth};
  }

  int64_t interleaved_bytes(const Arrays& arrays) const {
    return interleaves_ ? bounded(arrays.source_rows, arrays.source_row_bytes) : 0;
  }
  int64_t spread_pixel_bytes() const { return units_ * panels().width() * kLaneBytes; }
  int64_t spread_bytes(const Arrays& arrays) const {
    return spreads_ ? bounded(arrays.source_rows, bounded(arrays.row_pixels, spread_pixel_bytes()))
                    : 0;
  }
  static int64_t bounded(int64_t a, int64_t b) { return std::min(saturating_mul(a, b), kMaxBytes); }
  int64_t source_pixel_bytes() const { return pitch_ * (interleaves_ ? kLaneBytes : form().bytes); }

  // Restates the stager's strides for the last array.
  void set_strides(const Arrays& arrays) {
    const int64_t pixel = spreads_ ? spread_pixel_bytes() : source_pixel_bytes();
    row_bytes_ = spreads_ ? arrays.row_pixels * pixel : arrays.source_row_bytes;
    strides_ = arrays.stager.input_strides();
    for (int axis = 0; axis < kAxes; ++axis) {
      const int64_t from = arrays.stager.strides()[axis == kColumns ? kColumns : kRows];
      const int64_t to = axis == kColumns ? pixel : row_bytes_;
      strides_.outputs[axis] = strides_.outputs[axis] / from * to;
      strides_.taps[axis] = strides_.taps[axis] / from * to;
    }
    if (!interleaves_) return;
    const Extent blocks = dense_strides(
        {arrays.blocks[0], arrays.blocks[1], arrays.blocks[kRows], 1}, bundles_ * row_bytes_);
    std::copy_n(blocks.begin(), kColumns, strides_.outputs.begin());
  }

  Terms list_steps() {
    const int64_t depth = dot_kernels().depth;
    const int64_t inputs = problem().channels.group_inputs;
    Terms terms;
    for (int64_t row = 0; row < block_rows_; ++row) {
      first_steps_.push_back(std::ssize(steps_));
      std::map<int64_t, std::array<int32_t, 4>> steps;  // The terms at each offset.
      int64_t term = 0;
      for_each_index(problem().along(&Axis::kernel), [&](const Extent& tap) {
        const int64_t line = interleaves_ ? line_index(row, tap) : 0;
        const int64_t column = one_row_ ? tap[kColumns] - line : tap[kColumns];
        const int64_t offset = interleaves_
                                   ? line / depth * row_bytes_ + column * strides_.taps[kColumns]
                                   : dot(tap, strides_.taps);
        for (int64_t input = 0; input < inputs; ++input) {
          const int64_t unit = interleaves_ ? input : input / depth;
          const auto step =
              steps.try_emplace(offset + unit * panels().width() * kLaneBytes,
                                std::array{kZeroWeight, kZeroWeight, kZeroWeight, kZeroWeight});
          step.first->second[(interleaves_ ? line : input) % depth] = static_cast<int32_t>(term++);
        }
      });
      for (const auto& [offset, step_terms] : steps) {
        steps_.push_back(static_cast<int32_t>(offset));
        terms.insert(terms.end(), step_terms.begin(), step_terms.begin() + depth);
      }
    }
    first_steps_.push_back(std::ssize(steps_));
    return terms;
  }

  // Fills the arrays for a panel, and returns the last.
  const std::byte* lay_out(const Task& task, const Panel& panel) const {
    const Stager& stager = arrays_->stager;
    const ChannelRange inputs = inputs_of(panel);
    stager.stage(isa(), task.input, task.box, inputs, task.scratch + staged_);
    if (interleaves_) interleave(task);
    const std::byte* source = task.scratch + (interleaves_ ? interleaved_ : staged_);
    if (!spreads_) return source;

    const Channels& channels = problem().channels;
    std::array<int32_t, kernels::kMaxPanelChannels> index{};
    int64_t place = panel.first % channels.group_outputs;
    for (int64_t c = 1; c < panels().width(); ++c) {
      const bool next_group = c < panel.channels && ++place == channels.group_outputs;
      index[c] = index[c - 1] + static_cast<int32_t>(next_group ? units_ : 0);
      if (next_group) place = 0;
    }
    for (int64_t row = 0; row < arrays_->source_rows; ++row) {
      kernels().spread({source + row * arrays_->source_row_bytes, source_pixel_bytes(),
                        task.scratch + spread_ + row * row_bytes_, arrays_->row_pixels,
                        index.data(), panels().vectors(), units_});
    }
    return task.scratch + spread_;
  }

  void interleave(const Task& task) const {
    const Stager& stager = arrays_->stager;
    const Extent& size = task.box.size;
    const Extent& from = stager.input_strides().outputs;
    const int64_t row_bytes = arrays_->source_row_bytes;
    const Extent& blocks = arrays_->blocks;
    for_each_index({size[0], size[1], bundles_, 1}, [&](const Extent& at) {
      const int64_t first_row = (at[0] * blocks[1] + at[1]) * blocks[kRows] * bundles_ + at[2];
      dot_kernels().interleave(
          {.source = task.scratch + staged_ + at[0] * from[0] + at[1] * from[1],
           .row_offsets = line_offsets_.data() + at[2] * dot_kernels().depth,
           .source_stride = from[kRows] * block_rows_,
           .destination = task.scratch + interleaved_ + first_row * row_bytes,
           .destination_stride = bundles_ * row_bytes,
           .repeats = ceil_div(size[kRows], block_rows_),
           .bytes = stager.staged_length(kColumns, size[kColumns]) * pitch_ * form().bytes});
    });
  }

  int64_t block_rows_;
  bool interleaves_;
  bool spreads_;
  int64_t units_;  // The lanes that one group's inputs take.
  bool one_row_;
  int64_t pitch_ = 0;  // Staged channels.
  std::vector<Line> lines_;
  int64_t bundles_ = 0;  // Of `depth` lines each.

  std::optional<Arrays> arrays_;
  std::vector<int64_t> line_offsets_;
  InputStrides strides_{};  // In the last array, as is row_bytes_.
  int64_t row_bytes_ = 0;
  std::vector<int32_t> steps_;
  std::vector<int64_t> first_steps_;  // For each row of a block.
  // Places in the scratch memory.
  int64_t staged_ = 0;
  int64_t interleaved_ = 0;
  int64_t spread_ = 0;
  int64_t input_offsets_ = 0;
  int64_t output_offsets_ = 0;
};

}  // namespace

void propose_lanewise(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                      Algorithms& found) {
  const int64_t lanes = targets::kernels_for<kernels::ConvolutionKernels>(isa).lanes;
  const Channels& channels = problem.channels;
  if (channels.groups == 1 || channels.group_outputs >= 2 * lanes || channels.group_inputs == 0 ||
      channels.group_inputs > kMostGroupInputs) {
    return;
  }
  const Axis& rows = problem.axes[kRows];
  const bool shares_lines = channels.group_inputs % dot.depth != 0 && rows.kernel > 1 &&
                            problem.taps() <= 1024 && Stager::keeps_window(problem, kRows) &&
                            problem.taps() == rows.kernel * problem.axes[kColumns].kernel;
  const int64_t widest =
      std::min<int64_t>(dot.lanewise.max_vectors, ceil_div(channels.outputs(), lanes));
  for (int64_t vectors = widest; vectors > 0; --vectors) {
    for (const int64_t block_rows : {1, 2, 4}) {
      if (block_rows > 1 && (!shares_lines || block_rows > rows.output)) break;
      const Panels panels(1, channels.outputs(), lanes, vectors);
      found.push_back(std::make_unique<Lanewise>(problem, isa, dot, panels, block_rows));
    }
  }
}

}  // namespace fused_quant::convolution
