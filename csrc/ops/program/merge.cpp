#include "ops/program/merge.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>

#include "ops/convolution/bands.h"
#include "ops/operation.h"

namespace fused_quant {
namespace {

struct Usage {
  int accesses = 0;
  std::optional<size_t> writer;  // The latest so far.
};

using Usages = std::unordered_map<size_t, Usage>;

Usages count_accesses(const std::vector<ProgramStep>& steps) {
  Usages usages;
  for (const ProgramStep& step : steps) {
    for (const auto* places : {&step.inputs, &step.outputs}) {
      for (const Place& place : *places) {
        if (place.kind == Place::Kind::temporary) ++usages[place.index].accesses;
      }
    }
  }
  return usages;
}

// (producer, position) for the inputs that no other step reads. The latest producer comes first,
// since postponing it keeps the least memory alive.
std::vector<std::pair<size_t, size_t>> private_inputs(const ProgramStep& step,
                                                      const Usages& usages) {
  std::vector<std::pair<size_t, size_t>> found;
  for (size_t position = 0; position < step.inputs.size(); ++position) {
    const Place& place = step.inputs[position];
    if (place.kind != Place::Kind::temporary) continue;
    const auto& [accesses, writer] = usages.at(place.index);
    if (accesses == 2 && writer) found.emplace_back(*writer, position);
  }
  std::ranges::sort(found, std::greater());
  return found;
}

std::optional<ProgramStep> merged(const ProgramStep& producer, const ProgramStep& reader,
                                  size_t position) {
  const Tensor& written = producer.plan.output();
  const Tensor& read = reader.plan.inputs()[position];
  if (producer.outputs != std::vector{reader.inputs[position]} || written.dtype != read.dtype ||
      written.sizes != read.sizes || written.strides != read.strides ||
      producer.inputs.size() + reader.inputs.size() - 1 > ProgramStep::kMaxTensors) {
    return std::nullopt;
  }
  const Operation& first = *producer.plan.operation();
  const Operation& second = *reader.plan.operation();
  auto operation = first.driver() != nullptr && second.driver() != nullptr
                       ? convolution::by_bands(*first.driver(), *second.driver())
                       : first.followed_by(second, position);
  if (!operation) return std::nullopt;
  ProgramStep step{producer.name + "+" + reader.name, Plan(std::move(operation)), producer.inputs,
                   reader.outputs};
  for (size_t other = 0; other < reader.inputs.size(); ++other) {
    if (other != position) step.inputs.push_back(reader.inputs[other]);
  }
  return step;
}

}  // namespace

std::vector<ProgramStep> merge_steps(std::vector<ProgramStep> steps) {
  Usages usages = count_accesses(steps);
  for (size_t turn = 0; turn < steps.size(); ++turn) {
    for (const auto& [producer, position] : private_inputs(steps[turn], usages)) {
      if (auto step = merged(steps[producer], steps[turn], position)) {
        steps[turn] = *std::move(step);
        steps[producer].outputs.clear();
        break;
      }
    }
    for (const Place& place : steps[turn].outputs) {
      if (place.kind == Place::Kind::temporary) usages[place.index].writer = turn;
    }
  }
  std::erase_if(steps, [](const ProgramStep& step) { return step.outputs.empty(); });
  return steps;
}

}  // namespace fused_quant
