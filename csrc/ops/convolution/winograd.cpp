// Exact integer Winograd convolution. A tile of 4x4 outputs takes 36 products per channel pair
// instead of 144, and a tile of 2x2 takes 16 instead of 36. Dilation spaces out a tile's outputs.
//
// The identity holds for any input bytes, so a tile that overhangs the staged array may read
// whatever lies there: that reaches only outputs that are dropped.
#include <algorithm>
#include <optional>

#include "ops/convolution/algorithm.h"
#include "ops/convolution/winograd_parts.h"
#include "targets/dispatch.h"

namespace fused_quant::convolution {
namespace {

constexpr double kCacheShare = 0.68;  // The rest is for the weights that stream through.
constexpr int64_t kMostTaps = 343;
constexpr int64_t kTilesAtOnce = 2;  // Through the output transform and the epilogue.

class Winograd final : public PackingAlgorithm {
 public:
  Winograd(const Problem& problem, Isa isa, const kernels::DotKernels& dot, const Panels& panels,
           const WinogradVariant& variant)
      : PackingAlgorithm(join("winograd", variant.tile), problem, isa, dot, DType::uint8, panels),
        variant_(variant),
        parts_(problem, variant),
        part_steps_(ceil_div(problem.channels.group_inputs, dot.depth)),
        pixel_bytes_(round_up(problem.channels.inputs(), 2 * panels.lanes()) * 2) {
    parts_.for_each_product(
        [&](int64_t /*position*/, int64_t /*part*/) { total_steps_ += part_steps_; });
  }

  Extent granule() const override {
    return {1, 1, variant_.tile * spacing(kRows), variant_.tile * spacing(kColumns)};
  }
  int32_t zero_point() const override { return form().zero_point - 128; }

  double cache_share(const Extent& box) const override {
    const auto tiles = static_cast<double>(tile_count(box));
    return (tiles * static_cast<double>(variant_.positions() *
                                        (parts_.count() * pixel_bytes_ + panels().width() * 4)) +
            static_cast<double>(stager_for(box).staged_bytes())) /
           (kCacheShare * kernels().cache_bytes);
  }

  BoxCost cost(const Extent& box) const override {
    const int64_t tiles = tile_count(box);
    const double op = kernels().cycles_per_op * static_cast<double>(tiles);
    const int64_t input_vectors = parts_.count() * pixel_bytes_ / (4 * panels().lanes());
    const int64_t positions = variant_.positions();
    return {
        stager_for(box).cycles(kernels()) +
            op * variant_.input_ops * static_cast<double>(input_vectors),
        static_cast<double>(positions) *
                (tile_cycles(dot_kernels().gemm, tiles,
                             static_cast<double>(total_steps_) / static_cast<double>(positions)) +
                 static_cast<double>(tiles) * panels().mean_vectors()) +
            op * variant_.output_ops * panels().mean_vectors() +
            static_cast<double>(volume(box)) * finish_cycles(),
        panel_bytes()};
  }

  Status prepare(const Filters& filters, const Extent& largest_box) override {
    FQ_TRY(check_exact(variant_, filters));
    const Stager& stager = stager_.emplace(stager_for(largest_box));
    const int64_t tiles = tile_count(largest_box);
    // An odd number of lines spreads the positions over the cache's sets. It also leaves room for
    // a last step to overhang.
    const auto plane = [&](int64_t bytes) {
      return (ceil_div(tiles * bytes + 1, kCacheLine) | 1) * kCacheLine;
    };
    input_plane_ = plane(pixel_bytes_);
    product_plane_ = plane(panels().width() * 4);
    const int64_t transformed_bytes = parts_.count() * variant_.positions() * input_plane_;
    FQ_TRY(check_step_reach(std::max(stager.staged_bytes(), transformed_bytes)));
    // Tiles reach at most this far before and after the staged array.
    const int64_t margin = input_spacing(kRows) + input_spacing(kColumns);
    staged_ = reserve(margin + kCacheLine + stager.scratch_bytes() + variant_.span() * margin) +
              round_up(margin, kCacheLine);
    transformed_ = reserve(transformed_bytes);
    products_ = reserve(variant_.positions() * product_plane_);
    sums_ = reserve((kTilesAtOnce * variant_.tile + 1) * variant_.tile * panels().width() * 4);
    input_offsets_ = reserve_offsets(tiles);
    tile_offsets_ = reserve_offsets(tiles);
    output_offsets_ = reserve_offsets(volume(largest_box));
    sizes_ = reserve(tiles * int64_t{sizeof(kernels::TileSize)});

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
    return pack_weights(filters, format, source, list_steps());
  }

  void run(const Task& task) const override {
    if (task.new_size) list_tiles(task);
    const int64_t tiles = tile_count(task.box.size);
    if (task.new_box) transform_input(task, tiles);
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      const Panel panel = panels()[index];
      const int64_t width = panel.vectors * panels().lanes();
      const std::byte* group =
          task.scratch + transformed_ + panel.group * problem().channels.group_inputs * 2;
      kernels::TileJob job{.input_offsets = offsets_at(task, tile_offsets_),
                           .out = {.pixels = tiles},
                           .sum_stride = width * 4};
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
      transform_output(task, panel, tiles);
    }
  }

 private:
  // Between a tile's outputs, and in staged bytes between its inputs.
  int64_t spacing(int axis) const { return problem().axes[axis].dilation; }
  int64_t input_spacing(int axis) const {
    return spacing(axis) * stager_->input_strides().outputs[axis];
  }

  int64_t tiles_along(int axis, int64_t outputs) const {
    const int64_t block = variant_.tile * spacing(axis);
    return outputs / block * spacing(axis) + std::min(outputs % block, spacing(axis));
  }
  int64_t tile_count(const Extent& box) const {
    return box[0] * box[1] * tiles_along(kRows, box[kRows]) * tiles_along(kColumns, box[kColumns]);
  }

  double panel_bytes() const {
    return static_cast<double>(total_steps_ * panels().lanes() * step_bytes(dot_kernels())) *
           panels().mean_vectors();
  }
  Stager stager_for(const Extent& box) const {
    return {problem(), form(), box, problem().channels.inputs()};
  }

  Terms list_steps() {
    const int64_t inputs = problem().channels.group_inputs;
    const int64_t depth = dot_kernels().depth;
    std::vector<std::vector<int32_t>> lists(variant_.positions());
    Terms terms;
    parts_.for_each_product([&](int64_t position, int64_t part) {
      for (int64_t c = 0; c < part_steps_ * depth; ++c) {
        const int64_t offset = part * variant_.positions() * input_plane_ + c * 2;
        if (c % depth == 0) lists[position].push_back(static_cast<int32_t>(offset));
        const int64_t term = (part * variant_.positions() + position) * inputs + c;
        terms.push_back(c < inputs ? static_cast<int32_t>(term) : kZeroWeight);
      }
    });
    for (auto& list : lists) {
      list_of_.push_back(std::ranges::find(step_lists_, list) - step_lists_.begin());
      if (list_of_.back() == std::ssize(step_lists_)) step_lists_.push_back(std::move(list));
    }
    return terms;
  }

  void list_tiles(const Task& task) const {
    const Extent& size = task.box.size;
    auto* sizes = reinterpret_cast<kernels::TileSize*>(task.scratch + sizes_);
    int64_t* output_offsets = offsets_at(task, output_offsets_);
    int64_t tile = 0;
    const Extent tiles = {size[0], size[1], tiles_along(kRows, size[kRows]),
                          tiles_along(kColumns, size[kColumns])};
    for_each_index(tiles, [&](Extent first) {
      Extent count = {1, 1, 1, 1};
      for (const int axis : {kRows, kColumns}) {
        const int64_t gap = spacing(axis);
        first[axis] = gap == 1 ? first[axis] * variant_.tile
                               : first[axis] / gap * gap * variant_.tile + first[axis] % gap;
        count[axis] = std::min(variant_.tile, gap == 1 ? size[axis] - first[axis]
                                                       : ceil_div(size[axis] - first[axis], gap));
      }
      offsets_at(task, input_offsets_)[tile] = dot(first, stager_->input_strides().outputs);
      offsets_at(task, tile_offsets_)[tile] = tile * pixel_bytes_;
      sizes[tile++] = {static_cast<uint8_t>(count[kRows]), static_cast<uint8_t>(count[kColumns])};
      const Extent& strides = task.output_strides;
      const int64_t corner = dot(first, strides);
      for_each_index(count, [&](const Extent& at) {
        *output_offsets++ = corner + at[kRows] * spacing(kRows) * strides[kRows] +
                            at[kColumns] * spacing(kColumns) * strides[kColumns];
      });
    });
  }

  void transform_input(const Task& task, int64_t tiles) const {
    const int64_t inputs = problem().channels.inputs();
    stager_->stage(isa(), task.input, task.box, {0, inputs}, task.scratch + staged_);
    for (int64_t part = 0; part < parts_.count(); ++part) {
      (kernels().*variant_.kernels)
          .input({.input = task.scratch + staged_ +
                           dot(parts_.first_tap(part), stager_->input_strides().taps),
                  .tile_offsets = offsets_at(task, input_offsets_),
                  .tiles = tiles,
                  .row_stride = input_spacing(kRows),
                  .pixel_stride = input_spacing(kColumns),
                  .channels = inputs,
                  .transformed =
                      task.scratch + transformed_ + part * variant_.positions() * input_plane_,
                  .tile_stride = pixel_bytes_,
                  .position_stride = input_plane_});
    }
  }

  void transform_output(const Task& task, const Panel& panel, int64_t tiles) const {
    const int64_t width = panel.vectors * panels().lanes();
    const auto* sizes = reinterpret_cast<const kernels::TileSize*>(task.scratch + sizes_);

    auto* sums = reinterpret_cast<int32_t*>(task.scratch + sums_);
    kernels::Destination out{output_of(task, panel), offsets_at(task, output_offsets_), 0,
                             panel.channels};
    for (int64_t tile = 0; tile < tiles; tile += kTilesAtOnce) {
      const int64_t count = std::min(kTilesAtOnce, tiles - tile);
      (kernels().*variant_.kernels)
          .output({task.scratch + products_ + tile * width * 4, product_plane_, sizes + tile, count,
                   width, sums});
      out.offsets += std::exchange(out.pixels, 0);
      for (int64_t i = tile; i < tile + count; ++i)
        out.pixels += int64_t{sizes[i].rows} * sizes[i].columns;
      task.epilogue.finish(sums, panel, out, task.epilogue_scratch);
    }
  }

  const WinogradVariant& variant_;
  WinogradParts parts_;
  int64_t part_steps_;
  int64_t total_steps_ = 0;  // Over all positions.
  int64_t pixel_bytes_;      // Of transformed input, at one position of one tile.

  std::optional<Stager> stager_;
  int64_t input_plane_ = 0;  // The bytes of one position, for all the tiles of a box.
  int64_t product_plane_ = 0;
  std::vector<std::vector<int32_t>> step_lists_;
  std::vector<int64_t> list_of_;  // For each position.
  // Places in the scratch memory.
  int64_t staged_ = 0;
  int64_t transformed_ = 0;
  int64_t products_ = 0;
  int64_t sums_ = 0;
  int64_t input_offsets_ = 0;
  int64_t tile_offsets_ = 0;
  int64_t output_offsets_ = 0;
  int64_t sizes_ = 0;
};

}  // namespace

void propose_winograd(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                      Algorithms& found) {
  const Channels& channels = problem.channels;
  if (dot.input != DType::int16 || element_size(problem.input.dtype) != 1 ||
      channels.group_inputs == 0 || problem.taps() > kMostTaps) {
    return;
  }
  for (const int axis : {kRows, kColumns}) {
    const Axis& along = problem.axes[axis];
    if (along.kernel == 1 || !Stager::keeps_window(problem, axis)) return;
  }
  const int64_t lanes = targets::kernels_for<kernels::ConvolutionKernels>(isa).lanes;
  const Panels panels(channels.groups, channels.group_outputs, lanes, dot.gemm.max_vectors);
  for (const WinogradVariant& variant : kWinogradVariants) {
    found.push_back(std::make_unique<Winograd>(problem, isa, dot, panels, variant));
  }
}

}  // namespace fused_quant::convolution
