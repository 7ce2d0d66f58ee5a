// Exact integer Winograd convolution. A tile of 4x4 outputs takes 36 products per channel pair
// instead of 144, and a tile of 2x2 takes 16 instead of 36.
#include <algorithm>
#include <array>
#include <optional>

#include "ops/convolution/algorithm.h"
#include "ops/convolution/crossed.h"
#include "ops/convolution/winograd_parts.h"
#include "ops/convolution/winograd_source.h"
#include "ops/convolution/winograd_tiles.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr double kCacheShare = 0.72;  // The rest is for the weights that stream through.
// To store a line of transformed input in the second cache. Crossed blocks scatter their lines.
constexpr double kCyclesPerLine = 1.3;
constexpr double kCyclesPerCrossedLine = 2.3;
constexpr int64_t kMostTaps = 343;
constexpr int64_t kTilesAtOnce = 2;  // Through the output transform and the epilogue.

bool is_crossed(Isa isa, const kernels::DotKernels& dot) {
  return &dot == &targets::kernels_for<kernels::ConvolutionKernels>(isa).crossed.dot;
}

class Winograd final : public PackingAlgorithm {
 public:
  FQ_PLANNING Winograd(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                       const Panels& panels, const WinogradVariant& variant)
      : PackingAlgorithm(join("winograd", variant.tile, is_crossed(isa, dot) ? "_crossed" : ""),
                         problem, isa, dot, DType::uint8, panels),
        variant_(variant),
        grid_(problem, variant.tile),
        parts_(problem, variant),
        part_steps_(ceil_div(problem.channels.group_inputs, dot.depth)),
        pixel_bytes_(round_up(problem.channels.inputs(), 2 * panels.lanes()) * 2) {
    if (is_crossed(isa, dot)) crossed_.emplace(kernels().crossed, panels, part_steps_);
    parts_.for_each_product(
        [&](int64_t /*position*/, int64_t /*part*/) { total_steps_ += part_steps_; });
  }

  Extent granule() const override { return grid_.granule(); }
  int32_t zero_point() const override { return form().zero_point - 128; }

  double cache_share(const Extent& box) const override {
    const auto tiles = static_cast<double>(grid_.count(box));
    const std::optional<Stager> stager = source_for(box).stager();
    return (tiles * static_cast<double>(variant_.positions() *
                                        (parts_.count() * pixel_bytes_ + panels().width() * 4)) +
            static_cast<double>(stager ? stager->staged_bytes() : 0)) /
           (kCacheShare * kernels().cache_bytes);
  }

  FQ_PLANNING BoxCost cost(const Extent& box) const override {
    const int64_t tiles = grid_.count(box);
    const double op = kernels().cycles_per_op * static_cast<double>(tiles);
    const int64_t input_vectors = parts_.count() * pixel_bytes_ / (4 * panels().lanes());
    const int64_t positions = variant_.positions();
    const int64_t lines = tiles * positions * parts_.count() * pixel_bytes_ / kCacheLine;
    const std::optional<Stager> stager = source_for(box).stager();
    BoxCost cost{
        (stager ? stager->cycles(kernels()) : 0) +
            op * variant_.input_ops * static_cast<double>(input_vectors) +
            static_cast<double>(lines) * (crossed_ ? kCyclesPerCrossedLine : kCyclesPerLine),
        op * variant_.output_ops * panels().mean_vectors() +
            static_cast<double>(volume(box)) * finish_cycles(),
        panel_bytes()};
    if (crossed_) {
      cost.prepare +=
          kernels().cycles_per_op * CrossedProducts::input_term_ops(tiles, positions, total_steps_);
      cost.panel += crossed_->cycles(tiles, positions, total_steps_);
      // The first block of tiles at each position waits for its weights.
      cost.stalling = 1 / std::max(static_cast<double>(tiles) / kernels::kMostCrossedRows, 1.0);
    } else {
      const double steps = static_cast<double>(total_steps_) / static_cast<double>(positions);
      cost.panel +=
          static_cast<double>(positions) * (tile_cycles(dot_kernels().gemm, tiles, steps) +
                                            static_cast<double>(tiles) * panels().mean_vectors());
    }
    return cost;
  }

  FQ_PLANNING Status prepare(const Filters& filters, const Extent& largest_box) override {
    FQ_TRY(check_exact(variant_, filters, crossed_.has_value()));

    const int64_t tiles = grid_.count(largest_box);
    // An odd number of lines spreads the positions over the cache's sets. It also leaves room for
    // a last step to overhang.
    const auto plane = [&](int64_t bytes) {
      return (ceil_div(bytes + 1, kCacheLine) | 1) * kCacheLine;
    };
    const int64_t extra_tiles = crossed_ ? kernels::kMostCrossedRows : 0;
    vector_stride_ = crossed_ ? CrossedProducts::kStepBytes : 4 * panels().lanes();
    input_plane_ = plane(crossed_ ? crossed_->position_bytes(tiles) : tiles * pixel_bytes_);
    product_plane_ = plane((tiles + extra_tiles) * panels().width() * 4);
    const int64_t transformed_bytes = parts_.count() * variant_.positions() * input_plane_;
    FQ_TRY(check_step_reach(transformed_bytes));
    const Terms terms = list_steps();
    const std::optional<Stager>& stager = source_.emplace(source_for(largest_box)).stager();
    if (stager) staged_ = reserve(stager->scratch_bytes());
    transformed_ = reserve(transformed_bytes);
    if (crossed_) {
      term_stride_ = CrossedProducts::term_stride(tiles);
      input_terms_ = reserve(term_stride_ * variant_.positions() * 4);
      transformed_terms_ = reserve(term_stride_ * tile_pixels() * 4);
    }
    products_ = reserve(variant_.positions() * product_plane_);
    sums_ = reserve(kTilesAtOnce * tile_pixels() * panels().width() * 4);
    input_offsets_ = reserve_offsets(tiles);
    tiles_ = reserve(tiles * int64_t{sizeof(kernels::OutputTile)});
    patterns_ = reserve_offsets(tile_pixels() * tile_pixels());

    FQ_ASSIGN(const auto filter, Buffer<float>::allocate(filters.size()));
    const FilterSource source{
        parts_.count() * variant_.positions() * problem().channels.group_inputs,
        [&](int64_t channel, float* values) {
          filters.read(channel, false, filter.data());
          parts_.transform(filter.data(), values);
        }};
    const std::string format =
        join(problem().axes[kRows].stride, ",", problem().axes[kColumns].stride, ",",
             problem().axes[kRows].kernel, ",", problem().axes[kColumns].kernel);
    FQ_TRY(pack_weights(filters, format, source, terms));
    if (!crossed_) return {};
    FQ_ASSIGN(weight_terms_, filters.packed(join(name(), "/terms/", format), [&] {
      return crossed_->find_weight_terms(variant_.tile, weights(0, panels()[0]));
    }));
    return {};
  }

  void run(const Task& task) const override {
    const int64_t tiles = grid_.count(task.box.size);
    if (task.new_size) {
      grid_.list(task.box.size, task.output_strides, tiles_of(task), offsets_at(task, patterns_));
      if (crossed_) {
        crossed_->list_tiles(tiles, offsets_at(task, input_offsets_));
      } else {
        fill_offsets({1, 1, 1, tiles}, {0, 0, 0, pixel_bytes_}, offsets_at(task, input_offsets_));
      }
    }
    if (task.new_box) transform_input(task);
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      if (crossed_) {
        multiply_crossed(task, index, tiles);
      } else {
        multiply(task, index, tiles);
      }
      transform_output(task, index, tiles);
    }
  }

 private:
  int64_t tile_pixels() const { return variant_.tile * variant_.tile; }
  kernels::OutputTile* tiles_of(const Task& task) const {
    return reinterpret_cast<kernels::OutputTile*>(task.scratch + tiles_);
  }

  double panel_bytes() const {
    return static_cast<double>(total_steps_ * panels().lanes() * step_bytes(dot_kernels())) *
           panels().mean_vectors();
  }
  WinogradSource source_for(const Extent& box) const {
    return {problem(), form(), box, panels().lanes()};
  }

  Terms list_steps() {
    const int64_t inputs = problem().channels.group_inputs;
    const int64_t depth = dot_kernels().depth;
    std::vector<std::vector<int32_t>> lists(variant_.positions());
    Terms terms;
    parts_.for_each_product([&](int64_t position, int64_t part) {
      for (int64_t c = 0; c < part_steps_ * depth; ++c) {
        const int64_t offset =
            part * variant_.positions() * input_plane_ +
            (crossed_ ? position * input_plane_ + c / depth * vector_stride_ : c * 2);
        if (c % depth == 0) lists[position].push_back(static_cast<int32_t>(offset));
        const int64_t term = (part * variant_.positions() + position) * inputs + c;
        terms.push_back(c < inputs ? static_cast<int32_t>(term) : kZeroWeight);
      }
    });
    for (auto& list : lists) {
      if (crossed_) {
        crossed_->add_position(list);
        continue;
      }
      list_of_.push_back(std::ranges::find(step_lists_, list) - step_lists_.begin());
      if (list_of_.back() == std::ssize(step_lists_)) step_lists_.push_back(std::move(list));
    }
    return terms;
  }

  void transform_input(const Task& task) const {
    std::byte* staged = task.scratch + staged_;
    kernels::WinogradInputJob job = source_->open(isa(), task.input, task.box, staged);
    job.tile_offsets = offsets_at(task, input_offsets_);
    job.vector_stride = vector_stride_;
    job.position_stride = input_plane_;
    grid_.for_each_run(task.box.size, [&](const Extent& first, int64_t count) {
      job.tiles = count;
      for (int64_t part = 0; part < parts_.count(); ++part) {
        source_->locate(task.input, task.box, staged, first, parts_.first_tap(part), variant_.tile,
                        job);
        job.transformed = task.scratch + transformed_ + part * variant_.positions() * input_plane_;
        (kernels().*variant_.kernels).input(job);
      }
      job.tile_offsets += count;
    });
  }

  void multiply(const Task& task, int64_t index, int64_t tiles) const {
    const Panel panel = panels()[index];
    const std::byte* group =
        task.scratch + transformed_ + panel.group * problem().channels.group_inputs * 2;
    kernels::TileJob job{.input_offsets = offsets_at(task, input_offsets_),
                         .out = {.pixels = tiles},
                         .sum_stride = panel.vectors * panels().lanes() * 4};
    for (int64_t position = 0, step = 0; position < variant_.positions(); ++position) {
      const std::vector<int32_t>& steps = step_lists_[list_of_[position]];
      job.input = group + position * input_plane_;
      job.steps = steps.data();
      job.step_count = std::ssize(steps);
      job.weights = weights(index, panel, step);
      job.out.data = task.scratch + products_ + position * product_plane_;
      dot_kernels().gemm.run[panel.vectors - 1](job);
      step += job.step_count;
    }
  }

  void multiply_crossed(const Task& task, int64_t index, int64_t tiles) const {
    const Panel panel = panels()[index];
    const bool finds_terms = task.new_box && index == task.first_panel;
    kernels::CrossedJob job = crossed_->job(tiles);
    job.input = task.scratch + transformed_;
    if (finds_terms) job.input_terms = reinterpret_cast<int32_t*>(task.scratch + input_terms_);
    job.term_stride = term_stride_;
    job.weights = weights(index, panel);
    job.products = task.scratch + products_;
    job.product_stride = product_plane_;
    crossed_->multiply(job, panel);
    if (!finds_terms) return;
    kernels().crossed.transform_terms[variant_.tile / 4](
        {.products = task.scratch + input_terms_,
         .position_stride = term_stride_ * 4,
         .channels = tiles,
         .sums = reinterpret_cast<int32_t*>(task.scratch + transformed_terms_)});
  }

  void transform_output(const Task& task, int64_t index, int64_t tiles) const {
    const Panel panel = panels()[index];
    const kernels::ByteEpilogue epilogue = task.epilogue.byte_epilogue(panel);
    kernels::WinogradOutputJob job{
        .products = task.scratch + products_,
        .position_stride = product_plane_,
        .tiles = tiles_of(task),
        .end_tile = tiles,
        .channels = panel.vectors * panels().lanes(),
        .weight_terms = crossed_ ? reinterpret_cast<const int32_t*>(weight_terms_->data()) +
                                       index * tile_pixels() * panels().width()
                                 : nullptr,
        .input_terms = reinterpret_cast<const int32_t*>(task.scratch + transformed_terms_),
        .sums = reinterpret_cast<int32_t*>(task.scratch + sums_),
        .out = {output_of(task, panel), offsets_at(task, patterns_), 0, panel.channels},
        .epilogue = &epilogue};
    if (task.epilogue.makes_bytes()) return (kernels().*variant_.kernels).output_bytes(job);
    std::array<int64_t, kTilesAtOnce * 16> offsets;
    for (; job.first_tile < tiles; job.first_tile = job.end_tile) {
      job.end_tile = std::min(job.first_tile + kTilesAtOnce, tiles);
      (kernels().*variant_.kernels).output(job);
      const int64_t pixels =
          grid_.list_pixels(job.tiles + job.first_tile, job.end_tile - job.first_tile,
                            task.output_strides, offsets.data());
      task.epilogue.finish(job.sums, panel, {job.out.data, offsets.data(), pixels, panel.channels},
                           task.epilogue_scratch);
    }
  }

  const WinogradVariant& variant_;
  TileGrid grid_;
  WinogradParts parts_;
  int64_t part_steps_;
  int64_t total_steps_ = 0;  // Over all positions.
  int64_t pixel_bytes_;      // Of transformed input, at one position of one tile.

  std::optional<CrossedProducts> crossed_;
  PackedWeights weight_terms_;
  int64_t term_stride_ = 0;

  std::optional<WinogradSource> source_;
  int64_t vector_stride_ = 0;  // In the transformed input.
  int64_t input_plane_ = 0;    // The bytes of one position, for all the tiles of a box.
  int64_t product_plane_ = 0;
  std::vector<std::vector<int32_t>> step_lists_;
  std::vector<int64_t> list_of_;  // For each position.
  // Places in the scratch memory.
  int64_t staged_ = 0;
  int64_t transformed_ = 0;
  int64_t input_terms_ = 0;
  int64_t transformed_terms_ = 0;
  int64_t products_ = 0;
  int64_t sums_ = 0;
  int64_t input_offsets_ = 0;
  int64_t tiles_ = 0;
  int64_t patterns_ = 0;
};

}  // namespace

FQ_PLANNING void propose_winograd(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                                  Algorithms& found) {
  const Channels& channels = problem.channels;
  if (dot.input != DType::int16 || element_size(problem.input.dtype) != 1 ||
      channels.group_inputs == 0 || problem.taps() > kMostTaps) {
    return;
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    if (axis >= kRows && problem.axes[axis].kernel == 1) return;
    if (!Stager::keeps_window(problem, axis)) return;
  }
  const auto& kernels = targets::kernels_for<kernels::ConvolutionKernels>(isa);
  const bool crossed = is_crossed(isa, dot);
  if (crossed && channels.groups > 1) return;
  const Panels panels(channels.groups, channels.group_outputs, kernels.lanes,
                      crossed ? kernels::kCrossedVectors : dot.gemm.max_vectors);
  for (const WinogradVariant& variant : kWinogradVariants) {
    found.push_back(std::make_unique<Winograd>(problem, isa, dot, panels, variant));
  }
}

}  // namespace fused_quant::convolution
