#include "ops/convolution/driver.h"

#include <new>

#include "base/tasks.h"
#include "ops/copy.h"

namespace fused_quant::convolution {

// What a worker's scratch memory was last used for. It starts the worker's share of the workspace.
struct Driver::Worker {
  int64_t box = -1;
  Extent size{};
};

Driver::Driver(Choice choice, Epilogue epilogue, std::vector<Tensor> operands, Tensor output)
    : choice_(std::move(choice)),
      epilogue_(std::make_shared<Epilogue>(std::move(epilogue))),
      operands_(operands.size()) {
  const Algorithm& algorithm = *choice_.algorithm;
  const Problem& problem = algorithm.problem();
  WorkspaceLayout layout;
  layout.reserve(sizeof(Worker));
  scratch_ = layout.reserve(algorithm.scratch_bytes());
  epilogue_scratch_ = layout.reserve(Epilogue::kScratchBytes);
  if (problem.planar_output() && !algorithm.writes_planes()) {
    const int64_t pixel_bytes = problem.channels.outputs() * element_size(problem.output.dtype);
    band_strides_ = dense_strides(choice_.tiling.box, pixel_bytes);
    band_ = layout.reserve(volume(choice_.tiling.box) * pixel_bytes);
  }

  worker_bytes_ = layout.size();
  workspace_bytes = worker_bytes_ * choice_.tiling.workers;
  inputs = std::move(operands);
  outputs = {std::move(output)};
  kernel = join(algorithm.name(), "/", name(algorithm.isa()));
}

Status Driver::run(const Arguments& arguments, const Threads& threads) const {
  const Tiling& tiling = choice_.tiling;
  for (int i = 0; i < tiling.workers; ++i) new (arguments.workspace + i * worker_bytes_) Worker;
  for_each_task(threads, tiling.workers, tiling.tasks(), [&](int64_t task, int worker) {
    run_task(arguments, task,
             *reinterpret_cast<Worker*>(arguments.workspace + worker * worker_bytes_));
  });
  return {};
}

void Driver::run_task(const Arguments& arguments, int64_t index, Worker& worker) const {
  const Algorithm& algorithm = *choice_.algorithm;
  const Problem& problem = algorithm.problem();
  const Tiling& tiling = choice_.tiling;
  // Boxes vary fastest, so that a worker keeps to the same weights.
  const int64_t box_index = index % volume(tiling.boxes);
  Box box{};
  for (int axis = kAxes; axis-- > 0; index /= tiling.boxes[axis]) {
    box.origin[axis] = index % tiling.boxes[axis] * tiling.box[axis];
    box.size[axis] = std::min(tiling.box[axis], problem.axes[axis].output - box.origin[axis]);
  }
  const Panels& panels = algorithm.panels();
  const Extent strides = problem.along(&Axis::output_stride);
  std::byte* output = static_cast<std::byte*>(arguments.outputs[0]) + dot(box.origin, strides);
  auto* share = reinterpret_cast<std::byte*>(&worker);
  const bool planar = band_ != 0;
  const Task task{.box = box,
                  .first_panel = panels.count() * index / tiling.splits,
                  .end_panel = panels.count() * (index + 1) / tiling.splits,
                  .new_box = std::exchange(worker.box, box_index) != box_index,
                  .new_size = std::exchange(worker.size, box.size) != box.size,
                  .input = static_cast<const std::byte*>(arguments.inputs[0]),
                  .other = static_cast<const std::byte*>(arguments.inputs[operands_ - 1]),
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
  if (!planar) return apply_followers(arguments, box, channels);
  const int64_t element = element_size(problem.output.dtype);
  CopyBox copy;
  for (int axis = 0; axis < kAxes; ++axis)
    copy[axis] = {box.size[axis], band_strides_[axis], strides[axis]};
  copy[kAxes] = {channels.count, element, problem.output.channel_stride};
  copy_box(algorithm.isa(), copy, element, task.output + first * element,
           output + first * problem.output.channel_stride);
}

void Driver::apply_followers(const Arguments& arguments, const Box& box,
                             ChannelRange channels) const {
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
      std::byte* out = static_cast<std::byte*>(arguments.outputs[0]) + offset;
      const std::byte* other =
          follower.other == 0
              ? out
              : static_cast<const std::byte*>(arguments.inputs[follower.other]) + offset;
      follower.map->apply(follower.other_first ? other : out, follower.other_first ? out : other,
                          out, length);
    });
  }
}

std::shared_ptr<const Operation> Driver::followed_by(const Operation& next, size_t position) const {
  const std::shared_ptr<const ByteMap> map = next.byte_map();
  if (!map || choice_.algorithm->problem().planar_output()) return nullptr;
  const Tensor& own = outputs[0];
  const auto lies_alike = [&](const Tensor& tensor) {
    if (tensor.sizes != own.sizes) return false;
    for (int64_t axis = 0; axis < own.rank(); ++axis) {
      if (own.sizes[axis] > 1 && tensor.strides[axis] != own.strides[axis]) return false;
    }
    return true;
  };
  if (!std::ranges::all_of(next.inputs, lies_alike) || !lies_alike(next.outputs[0])) return nullptr;
  auto merged = std::make_shared<Driver>(*this);
  const bool binary = next.inputs.size() == 2;
  merged->followers_.push_back({map, binary ? inputs.size() : 0, position == 1});
  if (binary) merged->inputs.push_back(next.inputs[1 - position]);
  merged->outputs = next.outputs;
  merged->kernel = join(kernel, " + ", next.kernel);
  return merged;
}

}  // namespace fused_quant::convolution
