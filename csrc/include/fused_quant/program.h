// Plans made of other plans, so that a whole network runs in one call. Its intermediate tensors
// live in the workspace, where those that are never needed together share memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fused_quant/plan.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// Where a step's tensor starts: in one of the program's inputs or outputs, in a temporary, or in
// memory that the caller keeps alive and unchanged.
struct Place {
  enum class Kind : uint8_t { input, output, temporary, constant };

  Kind kind;
  size_t index = 0;
  int64_t offset = 0;          // In bytes.
  const void* data = nullptr;  // Of a constant.

  static Place input(size_t index = 0) { return {Kind::input, index}; }
  static Place output(size_t index = 0) { return {Kind::output, index}; }
  static Place temporary(size_t index) { return {Kind::temporary, index}; }
  static Place constant(const void* data) { return {Kind::constant, 0, 0, data}; }
  Place operator+(int64_t bytes) const { return {kind, index, offset + bytes, data}; }
  bool operator==(const Place&) const = default;
};

struct ProgramStep {
  static constexpr size_t kMaxTensors = 64;  // Inputs, and likewise outputs.

  std::string name;  // For messages and timers.
  Plan plan;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
};

// Temporaries need no declaring: any numbers will do, and each is as large as the steps make it.
// Several steps may each write a part of one, but no element may be written twice, nor read before
// it is written.
struct Program {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<ProgramStep> steps;
};

// The time spent in one step, summed over runs.
struct StepTimer {
  explicit StepTimer(ProgramStep timed) : step(std::move(timed)) {}

  const ProgramStep step;  // Steps that were merged have their names joined by '+'.
  std::atomic<int64_t> nanoseconds = 0;
};

using StepTimers = std::vector<std::shared_ptr<StepTimer>>;

// Merges each step into the producer of its input where that is faster, and keeps the host's
// threads for a whole run. If `timers` is given, it gains one for each step that is left.
Result<Plan> plan_program(Program program, StepTimers* timers = nullptr);

// How far each tensor moves from one repetition to the next, in elements.
struct Repetition {
  int64_t count = 1;
  Dims input_strides;
  Dims output_strides;
};

// Runs `plan` on successive slices of a batch, each slice on one of at most `threads` threads.
// The result's tensors have one more leading axis, of size `count`.
Result<Plan> plan_repeated(const Plan& plan, const Repetition& repetition, int threads = 1);

}  // namespace fused_quant
