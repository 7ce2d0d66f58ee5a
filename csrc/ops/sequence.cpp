#include "ops/sequence.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/layout.h"

namespace fused_quant {

Place Sequence::add_temporary(const Tensor& tensor) {
  const int64_t offset = temporaries_.reserve(byte_span(tensor).end);
  workspace_bytes = temporaries_.size() + step_workspace_;
  return {Place::Kind::temporary, 0, offset};
}

void Sequence::add_step(std::shared_ptr<const Operation> operation, std::vector<Place> step_inputs,
                        std::vector<Place> step_outputs, std::optional<Place> workspace) {
  if (operation->outputs.front().numel() == 0) return;
  if (!workspace) step_workspace_ = std::max(step_workspace_, operation->workspace_bytes);
  workspace_bytes = temporaries_.size() + step_workspace_;
  table_bytes += operation->table_bytes;
  steps_.push_back(
      {std::move(operation), std::move(step_inputs), std::move(step_outputs), workspace});
}

Status Sequence::run(const Arguments& arguments, const Threads& threads) const {
  const auto writable = [&](const Place& place) -> void* {
    void* start =
        place.kind == Place::Kind::output ? arguments.outputs[place.index] : arguments.workspace;
    return static_cast<std::byte*>(start) + place.offset;
  };
  const auto readable = [&](const Place& place) -> const void* {
    if (place.kind == Place::Kind::constant) {
      return static_cast<const std::byte*>(place.data) + place.offset;
    }
    if (place.kind != Place::Kind::input) return writable(place);
    return static_cast<const std::byte*>(arguments.inputs[place.index]) + place.offset;
  };
  std::array<const void*, kMaxStepTensors> sources{};
  std::array<void*, kMaxStepTensors> destinations{};
  for (const Step& step : steps_) {
    std::ranges::transform(step.inputs, sources.begin(), readable);
    std::ranges::transform(step.outputs, destinations.begin(), writable);
    const int64_t workspace = step.workspace ? step.workspace->offset : temporaries_.size();
    FQ_TRY(step.operation->run({{sources.data(), step.inputs.size()},
                                {destinations.data(), step.outputs.size()},
                                arguments.workspace + workspace},
                               threads));
  }
  return {};
}

}  // namespace fused_quant
