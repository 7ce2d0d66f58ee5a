#include "ops/convolution/driver.h"

#include <algorithm>
#include <utility>

#include "base/tasks.h"
#include "ops/copy.h"

namespace fused_quant::convolution {

namespace {

// Whether the pixels of `part` are the first of those of `box`.
bool starts_with(const Extent& box, const Extent& part) {
  int axis = 0;
  while (axis < kColumns && part[axis] == 1 && box[axis] >= 1) ++axis;
  return part[axis] <= box[axis] &&
         std::equal(part.begin() + axis + 1, part.end(), box.begin() + axis + 1);
}

}  // namespace

Driver::Memory::Memory(const Arguments& arguments)
    : output(static_cast<std::byte*>(arguments.outputs[0])), workspace(arguments.workspace) {
  std::ranges::transform(arguments.inputs, inputs.begin(),
                         [](const void* input) { return static_cast<const std::byte*>(input); });
}

FQ_PLANNING Driver::Driver(Choice choice, Epilogue epilogue, std::vector<Tensor> operands,
                           Tensor output)
    : choice_(std::move(choice)),
      epilogue_(std::make_shared<Epilogue>(std::move(epilogue))),
      operands_(operands.size()) {
  const Algorithm& algorithm = *choice_.algorithm;
  const Problem& problem = algorithm.problem();
  WorkspaceLayout layout;
  scratch_ = layout.reserve(algorithm.scratch_bytes());
  epilogue_scratch_ = layout.reserve(Epilogue::kScratchBytes);
  if (problem.planar_output() && !algorithm.writes_planes()) {
    const int64_t pixel_bytes = problem.channels.outputs() * element_size(problem.output.dtype);
    band_strides_ = dense_strides(choice_.tiling.box, pixel_bytes);
    band_ = layout.reserve(volume(choice_.tiling.box) * pixel_bytes);
  }

  worker_bytes_ = layout.size();
  workspace_bytes = worker_bytes_ * choice_.tiling.workers;
  table_bytes = algorithm.table_bytes();
  inputs = std::move(operands);
  outputs = {std::move(output)};
  kernel = join(algorithm.name(), "/", name(algorithm.isa()));
}

Status Driver::run(const Arguments& arguments, const Threads& threads) const {
  const auto run_task = [this, memory = Memory(arguments), last_box = int64_t{-1},
                         last_size = Extent{}](int64_t index, int worker) mutable {
    const Tiling& tiling = choice_.tiling;
    // Boxes vary fastest, so that a worker keeps to the same weights.
    const int64_t box_index = index % volume(tiling.boxes);
    Box box{};
    for (int axis = kAxes; axis-- > 0; index /= tiling.boxes[axis]) {
      box.origin[axis] = index % tiling.boxes[axis] * tiling.box[axis];
      box.size[axis] = std::min(tiling.box[axis], problem().axes[axis].output - box.origin[axis]);
    }
    run_piece(memory, memory.workspace + worker * worker_bytes_,
              {box, index, tiling.splits, std::exchange(last_box, box_index) != box_index},
              last_size);
  };
  for_each_task(threads, tiling().workers, tiling().tasks(), run_task);
  return {};
}

void Driver::run_region(const Memory& memory, const Box& region, Extent& last_size) const {
  const Extent& largest = tiling().box;
  Extent boxes;
  for (int axis = 0; axis < kAxes; ++axis) boxes[axis] = ceil_div(region.size[axis], largest[axis]);
  // A short last box would read all the weights again for a few pixels.
  const int64_t rest = region.size[kColumns] % largest[kColumns];
  if (choice_.algorithm->stretches() && boxes[kColumns] > 1 && rest > 0 &&
      rest <= largest[kColumns] / 2)
    --boxes[kColumns];
  for_each_index(boxes, [&](const Extent& index) {
    Box box{};
    for (int axis = 0; axis < kAxes; ++axis) {
      box.origin[axis] = region.origin[axis] + index[axis] * largest[axis];
      box.size[axis] = index[axis] + 1 < boxes[axis]
                           ? largest[axis]
                           : region.size[axis] - index[axis] * largest[axis];
    }
    run_piece(memory, memory.workspace, {box, 0, 1, true}, last_size);
  });
}

void Driver::run_piece(const Memory& memory, std::byte* share, const Piece& piece,
                       Extent& last_size) const {
  const Algorithm& algorithm = *choice_.algorithm;
  const Problem& problem = algorithm.problem();
  const Box& box = piece.box;
  const Panels& panels = algorithm.panels();
  const Extent strides = problem.along(&Axis::output_stride);
  std::byte* output = memory.output + dot(box.origin, strides);

  const bool planar = band_ >= 0;
  const bool new_size =
      algorithm.lists_pixels() ? !starts_with(last_size, box.size) : last_size != box.size;
  if (new_size) last_size = box.size;
  const Task task{.box = box,
                  .first_panel = panels.count() * piece.part / piece.parts,
                  .end_panel = panels.count() * (piece.part + 1) / piece.parts,
                  .new_box = piece.new_box,
                  .new_size = new_size,
                  .input = memory.inputs[0],
                  .other = memory.inputs[operands_ - 1],
                  .output = planar ? share + band_ : output,
                  .output_strides = planar ? band_strides_ : strides,
                  .scratch = share + scratch_,
                  .epilogue = *epilogue_,
                  .epilogue_scratch = share + epilogue_scratch_};
  algorithm.run(task);
  if (!planar && followers_.empty()) return;

  const int64_t first = panels[task.first_panel].first;
  const Panel last = panels[task.end_panel - 1];
  const ChannelRange channels{first, last.first + last.channels - first};
  if (!planar) return apply_followers(memory, box, channels);
  const int64_t element = element_size(problem.output.dtype);
  CopyBox copy;
  for (int axis = 0; axis < kAxes; ++axis)
    copy[axis] = {box.size[axis], band_strides_[axis], strides[axis]};
  copy[kAxes] = {channels.count, element, problem.output.channel_stride};
  copy_box(algorithm.isa(), copy, element, task.output + first * element,
           output + first * problem.output.channel_stride);
}

void Driver::apply_followers(const Memory& memory, const Box& box, ChannelRange channels) const {
  const Extent strides = choice_.algorithm->problem().along(&Axis::output_stride);
  Extent runs = box.size;
  int64_t length = channels.count;
  for (int axis = kColumns; axis >= 0 && (runs[axis] == 1 || strides[axis] == length); --axis) {
    length *= std::exchange(runs[axis], 1);
  }
  const int64_t corner = dot(box.origin, strides) + channels.first;
  for (const Follower& follower : followers_) {
    for_each_index(runs, [&](const Extent& run) {
      const int64_t offset = corner + dot(run, strides);
      std::byte* out = memory.output + offset;
      const std::byte* other = follower.other == 0 ? out : memory.inputs[follower.other] + offset;
      follower.map->apply(follower.other_first ? other : out, follower.other_first ? out : other,
                          out, length);
    });
  }
}

FQ_PLANNING std::shared_ptr<const Operation> Driver::followed_by(const Operation& next,
                                                                 size_t position) const {
  std::optional<Driver> merged = with_map(next, position);
  return merged ? std::make_shared<Driver>(*std::move(merged)) : nullptr;
}

FQ_PLANNING std::optional<Driver> Driver::with_map(const Operation& next, size_t position) const {
  const std::shared_ptr<const ByteMap> map = next.byte_map();
  if (!map || choice_.algorithm->problem().planar_output() ||
      inputs.size() + next.inputs.size() - 1 > kMostInputs) {
    return std::nullopt;
  }
  const Tensor& own = outputs[0];
  const auto lies_alike = [&](const Tensor& tensor) {
    if (tensor.sizes != own.sizes) return false;
    for (int64_t axis = 0; axis < own.rank(); ++axis) {
      if (own.sizes[axis] > 1 && tensor.strides[axis] != own.strides[axis]) return false;
    }
    return true;
  };
  if (!std::ranges::all_of(next.inputs, lies_alike) || !lies_alike(next.outputs[0]))
    return std::nullopt;
  std::optional<Driver> merged = *this;
  const bool binary = next.inputs.size() == 2;
  merged->followers_.push_back({map, binary ? inputs.size() : 0, position == 1});
  if (binary) merged->inputs.push_back(next.inputs[1 - position]);
  merged->outputs = next.outputs;
  merged->kernel = join(kernel, " + ", next.kernel);
  return merged;
}

}  // namespace fused_quant::convolution
