#include "fused_quant/program.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>
#include <utility>

#include "base/buffer.h"
#include "base/errors.h"
#include "base/layout.h"
#include "ops/program/arena.h"
#include "ops/program/merge.h"
#include "ops/program/team.h"
#include "ops/sequence.h"
#include "ops/validate.h"

namespace fused_quant {
namespace {

// Calls body(place, tensor) for everything that the step reads or writes.
template <class Body>
void for_each_access(ProgramStep& step, const Body& body) {
  for (size_t i = 0; i < step.inputs.size(); ++i) body(step.inputs[i], step.plan.inputs()[i]);
  for (size_t i = 0; i < step.outputs.size(); ++i) body(step.outputs[i], step.plan.outputs()[i]);
}

Status check_place(const Program& program, const Place& place, const Tensor& tensor) {
  ByteSpan room{0, kMaxBytes};
  int64_t alignment = kCacheLine;
  if (place.kind == Place::Kind::constant) {
    const auto address = reinterpret_cast<uintptr_t>(place.data);
    FQ_REQUIRE(address != 0 || tensor.numel() == 0,
               "a constant has elements, but its data is null");
    room.begin = -kMaxBytes;
    alignment = static_cast<int64_t>(address % kCacheLine);
  } else if (place.kind != Place::Kind::temporary) {
    const auto& tensors = place.kind == Place::Kind::input ? program.inputs : program.outputs;
    FQ_REQUIRE(place.index < tensors.size(), "a place has index ", place.index,
               ", but the program has ", tensors.size(), " such tensors");
    room = byte_span(tensors[place.index]);
    alignment = element_size(tensors[place.index].dtype);
  }
  if (tensor.numel() == 0) return {};
  const ByteSpan span = byte_span(tensor);
  FQ_REQUIRE(place.offset >= room.begin - span.begin && place.offset <= room.end - span.end,
             "a tensor of sizes ", tensor.sizes, " at offset ", place.offset,
             " reaches outside its place");
  const int64_t element = element_size(tensor.dtype);
  FQ_REQUIRE(place.offset % element == 0 && alignment % element == 0, "the place at offset ",
             place.offset, " is not aligned for ", tensor.dtype);
  return {};
}

Status check_step(const Program& program, ProgramStep& step) {
  FQ_REQUIRE(step.inputs.size() == step.plan.inputs().size() &&
                 step.outputs.size() == step.plan.outputs().size(),
             "its plan takes ", step.plan.inputs().size(), " inputs and ",
             step.plan.outputs().size(), " outputs, got ", step.inputs.size(), " and ",
             step.outputs.size());
  FQ_REQUIRE_AS(unsupported,
                std::max(step.inputs.size(), step.outputs.size()) <= ProgramStep::kMaxTensors,
                "it has more than ", size_t{ProgramStep::kMaxTensors}, " inputs or outputs");
  for (const Place& place : step.outputs) {
    FQ_REQUIRE(place.kind == Place::Kind::output || place.kind == Place::Kind::temporary,
               "it writes to an input or a constant");
  }
  Status status;
  for_each_access(step, [&](const Place& place, const Tensor& tensor) {
    if (status.ok()) status = check_place(program, place, tensor);
  });
  return status;
}

Status check_program(Program& program) {
  FQ_REQUIRE(!program.outputs.empty(), "the program has no outputs");
  for (const Tensor& tensor : program.inputs) FQ_TRY(check_tensor("an input", tensor));
  for (const Tensor& tensor : program.outputs) FQ_TRY(check_tensor("an output", tensor));
  for (ProgramStep& step : program.steps) {
    const Status status = check_step(program, step);
    if (!status.ok()) return failure(status.code(), "step '", step.name, "': ", status.message());
  }
  return {};
}

// Moves every temporary into one block of the sequence's workspace, and returns the place in that
// block of each step's own workspace.
std::vector<Place> place_temporaries(std::vector<ProgramStep>& steps, Sequence& sequence) {
  std::unordered_map<size_t, size_t> numbers;
  std::vector<Allocation> allocations;
  for (size_t turn = 0; turn < steps.size(); ++turn) {
    for_each_access(steps[turn], [&](const Place& place, const Tensor& tensor) {
      if (place.kind != Place::Kind::temporary) return;
      const auto [entry, is_new] = numbers.emplace(place.index, allocations.size());
      if (is_new) allocations.push_back({.first_step = turn});
      Allocation& allocation = allocations[entry->second];
      allocation.last_step = turn;
      if (tensor.numel() == 0) return;
      allocation.bytes = std::max(allocation.bytes, place.offset + byte_span(tensor).end);
    });
  }
  const size_t first_workspace = allocations.size();
  for (size_t turn = 0; turn < steps.size(); ++turn) {
    allocations.push_back({steps[turn].plan.operation()->workspace_bytes, turn, turn});
  }
  const int64_t bytes = assign_offsets(allocations);
  const Place block = sequence.add_temporary(contiguous(DType::uint8, {bytes}));
  for (ProgramStep& step : steps) {
    for_each_access(step, [&](Place& place, const Tensor& /*tensor*/) {
      if (place.kind != Place::Kind::temporary) return;
      place = block + allocations[numbers[place.index]].offset + place.offset;
    });
  }
  std::vector<Place> workspaces;
  for (const Allocation& each : std::span(allocations).subspan(first_workspace)) {
    workspaces.push_back(block + each.offset);
  }
  return workspaces;
}

class TimedOperation final : public Operation {
 public:
  explicit TimedOperation(std::shared_ptr<StepTimer> timer)
      : Operation(*timer->step.plan.operation()), timer_(std::move(timer)) {}

  Status run(const Arguments& arguments, const Threads& threads) const override {
    const auto start = std::chrono::steady_clock::now();
    Status status = timer_->step.plan.operation()->run(arguments, threads);
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
    timer_->nanoseconds.fetch_add(elapsed.count(), std::memory_order_relaxed);
    return status;
  }

 private:
  std::shared_ptr<StepTimer> timer_;
};

}  // namespace

Result<Plan> plan_program(Program program, StepTimers* timers) {
  FQ_TRY(check_program(program));
  std::vector<ProgramStep> steps = merge_steps(std::move(program.steps));
  auto sequence = std::make_shared<Sequence>();
  sequence->inputs = std::move(program.inputs);
  sequence->outputs = std::move(program.outputs);
  sequence->kernel = "program";
  const std::vector<Place> workspaces = place_temporaries(steps, *sequence);
  for (size_t turn = 0; turn < steps.size(); ++turn) {
    ProgramStep& step = steps[turn];
    std::shared_ptr<const Operation> operation = step.plan.operation();
    if (timers != nullptr) {
      timers->push_back(std::make_shared<StepTimer>(step));
      operation = std::make_shared<TimedOperation>(timers->back());
    }
    sequence->add_step(std::move(operation), std::move(step.inputs), std::move(step.outputs),
                       workspaces[turn]);
  }
  return make_plan(with_team(std::move(sequence)));
}

}  // namespace fused_quant
