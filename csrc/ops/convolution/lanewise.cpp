// Depthwise convolution and narrow groups, where each lane of a vector needs inputs of its own.
// For each panel, the channels that it reads are laid out in units of 32 bits: staged, if a group's
// channels fill whole units, and otherwise interleaved. Unless each output has just one input, each
// unit is then spread to the lanes of all the outputs that read it.
#include <algorithm>
#include <map>
#include <optional>

#include "ops/convolution/algorithm.h"
#include "ops/convolution/interleaver.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr double kAllowance = 36 << 10;
// Planes are transposed fastest in whole rows, which outweighs staying in the first cache.
constexpr double kPlanarAllowance = 256 << 10;
constexpr int64_t kUnitBytes = 4;
// Past this, the spread array outgrows the cache and GEMM wastes less.
constexpr int64_t kMostGroupInputs = 32;

// The staged or interleaved array for one size of box.
struct Source {
  int64_t rows;
  int64_t row_pixels;
  int64_t pixel_bytes;
  int64_t row_bytes;
  InputStrides steps;  // In rows, but in pixels along the columns.
  int64_t scratch_bytes;
  double cycles;
};

class Lanewise final : public PackingAlgorithm {
 public:
  FQ_PLANNING Lanewise(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                       const Panels& panels, int64_t block_rows)
      : PackingAlgorithm(join("lanewise_", dot.name), problem, isa, dot, dot.input, panels),
        block_rows_(block_rows),
        spreads_(problem.channels.group_inputs > 1 || problem.channels.group_outputs > 1) {
    // Which groups a panel spans repeats after group_outputs panels at most.
    const int64_t distinct = std::min(panels.count(), problem.channels.group_outputs);
    for (int64_t i = 0; i < distinct; ++i) pitch_ = std::max(pitch_, inputs_of(panels[i]).count);
    units_ = problem.channels.group_inputs;
    if (units_ % dot.depth == 0) {
      units_ /= dot.depth;
      mean_steps_ = static_cast<double>(problem.taps() * units_);
    } else {
      // Whole vectors keep the loads aligned, but very few channels are faster left dense.
      if (2 * pitch_ > panels.lanes()) pitch_ = round_up(pitch_, panels.lanes());
      mean_steps_ =
          lines_.emplace(problem, dot.depth, block_rows).steps() * static_cast<double>(units_);
    }
  }

  Extent granule() const override {
    return {1, 1, block_rows_, problem().planar() ? 2 * kCacheLine : 4};
  }

  double cache_share(const Extent& box) const override {
    const Source source = source_for(box);
    return static_cast<double>(source.scratch_bytes + spread_bytes(source)) /
           (problem().planar() ? kPlanarAllowance : kAllowance);
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const Source source = source_for(box);
    const int64_t pixels = volume(box);
    const auto rows = static_cast<double>(block_rows_);
    const double spreading = static_cast<double>(spread_bytes(source)) /
                             static_cast<double>(kUnitBytes * panels().lanes());
    return {
        50,
        source.cycles + 1.2 * spreading +
            rows * tile_cycles(dot_kernels().lanewise, ceil_div(pixels, block_rows_), mean_steps_) +
            static_cast<double>(pixels) * finish_cycles(),
        rows * mean_steps_ * static_cast<double>(panels().width() * kUnitBytes)};
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& largest_box) override {
    source_ = source_for(largest_box);
    FQ_TRY(check_step_reach(std::max(source_.scratch_bytes, spread_bytes(source_))));
    if (lines_) {
      interleaver_.emplace(problem(), form(), *lines_, largest_box, pitch_);
    } else {
      stager_.emplace(problem(), form(), largest_box, pitch_);
    }
    source_place_ = reserve(source_.scratch_bytes);
    spread_place_ = reserve(spread_bytes(source_));
    input_offsets_ = reserve_offsets(volume(largest_box));
    output_offsets_ = reserve_offsets(volume(largest_box));

    const int64_t pixel_bytes = spreads_ ? spread_pixel_bytes() : source_.pixel_bytes;
    row_bytes_ = spreads_ ? source_.row_pixels * pixel_bytes : source_.row_bytes;
    for (int axis = 0; axis < kAxes; ++axis) {
      strides_.outputs[axis] =
          source_.steps.outputs[axis] * (axis == kColumns ? pixel_bytes : row_bytes_);
      strides_.taps[axis] =
          source_.steps.taps[axis] * (axis == kColumns ? pixel_bytes : row_bytes_);
    }
    const Axis& rows = problem().axes[kRows];
    const std::string format =
        join(Dims{block_rows_, rows.stride, rows.kernel, problem().axes[kColumns].kernel});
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

  Source source_for(const Extent& box) const {
    if (lines_) {
      const Interleaver array(problem(), form(), *lines_, box, pitch_);

      return {array.rows(),  array.row_pixels(),    pitch_ * kUnitBytes,    array.row_bytes(),
              array.steps(), array.scratch_bytes(), array.cycles(kernels())};
    }
    const Stager array(problem(), form(), box, pitch_);
    const Extent& strides = array.strides();
    return {array.staged_bytes() / strides[kRows],
            array.staged_length(kColumns, box[kColumns]),
            strides[kColumns],
            strides[kRows],
            array.steps(),
            array.scratch_bytes(),
            array.cycles(kernels())};
  }

  int64_t spread_pixel_bytes() const { return units_ * panels().width() * kUnitBytes; }
  int64_t spread_bytes(const Source& source) const {
    const int64_t pixels = spreads_ ? saturating_mul(source.rows, source.row_pixels) : 0;
    return std::min(saturating_mul(pixels, spread_pixel_bytes()), kMaxBytes);
  }

  // Each row of a block has steps of its own.
  Terms list_steps() {
    const int64_t depth = dot_kernels().depth;
    Terms terms;
    for (int64_t row = 0; row < block_rows_; ++row) {
      first_steps_.push_back(std::ssize(steps_));
      std::map<int64_t, Terms> steps;  // By offset.
      int32_t term = 0;
      for_each_index(problem().along(&Axis::kernel), [&](const Extent& tap) {
        const Lines::Place place = lines_ ? lines_->place(row, tap) : Lines::Place{};
        const int64_t offset =
            lines_ ? place.bundle * row_bytes_ + place.column * strides_.taps[kColumns]
                   : dot(tap, strides_.taps);
        for (int64_t input = 0; input < problem().channels.group_inputs; ++input) {
          const int64_t unit = lines_ ? input : input / depth;
          Terms& step =
              steps.try_emplace(offset + unit * panels().width() * kUnitBytes, depth, kZeroWeight)
                  .first->second;
          step[lines_ ? place.slot : input % depth] = term++;
        }
      });
      for (const auto& [offset, step] : steps) {
        steps_.push_back(static_cast<int32_t>(offset));
        terms.insert(terms.end(), step.begin(), step.end());
      }
    }
    first_steps_.push_back(std::ssize(steps_));
    return terms;
  }

  // Returns the array that the tile kernel reads.
  const std::byte* lay_out(const Task& task, const Panel& panel) const {
    std::byte* source = task.scratch + source_place_;
    if (interleaver_)
      interleaver_->run(isa(), dot_kernels(), task.input, task.box, inputs_of(panel), source);
    if (stager_) stager_->stage(isa(), task.input, task.box, inputs_of(panel), source);
    if (!spreads_) return source;

    const int64_t group_outputs = problem().channels.group_outputs;
    std::array<int32_t, kernels::kMaxPanelChannels> index{};
    int64_t place = panel.first % group_outputs;
    for (int64_t c = 1; c < panels().width(); ++c) {
      const bool next_group = c < panel.channels && ++place == group_outputs;
      index[c] = index[c - 1] + static_cast<int32_t>(next_group ? units_ : 0);
      if (next_group) place = 0;
    }
    for (int64_t row = 0; row < source_.rows; ++row) {
      kernels().spread({source + row * source_.row_bytes, source_.pixel_bytes,
                        task.scratch + spread_place_ + row * row_bytes_, source_.row_pixels,
                        index.data(), panels().vectors(), units_});
    }
    return task.scratch + spread_place_;
  }

  int64_t block_rows_;
  bool spreads_;
  int64_t pitch_ = 0;  // Channels in a pixel of the source.
  int64_t units_;      // That one group's inputs take.
  double mean_steps_;
  std::optional<Lines> lines_;

  std::optional<Interleaver> interleaver_;
  std::optional<Stager> stager_;
  Source source_{};
  InputStrides strides_{};  // In the array that the tile kernel reads, as is row_bytes_.
  int64_t row_bytes_ = 0;
  std::vector<int32_t> steps_;
  std::vector<int64_t> first_steps_;  // For each row of a block.
  // Places in the scratch memory.
  int64_t source_place_ = 0;
  int64_t spread_place_ = 0;
  int64_t input_offsets_ = 0;
  int64_t output_offsets_ = 0;
};

}  // namespace

FQ_PLANNING void propose_lanewise(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                                  Algorithms& found) {
  const int64_t lanes = targets::kernels_for<kernels::ConvolutionKernels>(isa).lanes;
  const Channels& channels = problem.channels;
  if (dot.lanewise.max_vectors == 0 || channels.groups == 1 ||
      channels.group_outputs >= 2 * lanes || channels.group_inputs == 0 ||
      channels.group_inputs > kMostGroupInputs) {
    return;
  }
  const bool shares = channels.group_inputs % dot.depth != 0 && Lines::can_share(problem);
  // Spreading multiplies the input, and then narrower panels may be needed to stay in cache.
  const int widest = dot.lanewise.max_vectors;
  const int narrowest = channels.group_inputs > 1 ? std::max(widest / 2, 1) : widest;
  for (int vectors = widest; vectors >= narrowest; vectors /= 2) {
    const Panels panels(1, channels.outputs(), lanes, vectors);
    for (const int64_t block_rows : {1, 2, 4}) {
      if (block_rows > 1 && (!shares || block_rows > problem.axes[kRows].output)) break;
      found.push_back(std::make_unique<Lanewise>(problem, isa, dot, panels, block_rows));
    }
  }
}

}  // namespace fused_quant::convolution
