// An operation made of simpler ones, run in order on parts of its tensors and on temporaries.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/buffer.h"
#include "fused_quant/program.h"
#include "ops/operation.h"

namespace fused_quant {

class Sequence final : public Operation {
 public:
  static constexpr size_t kMaxStepTensors = ProgramStep::kMaxTensors;

  // Room for a tensor with non-negative strides, which lasts for the whole run.
  Place add_temporary(const Tensor& tensor);
  // Steps share one workspace, unless they are given a cache-aligned place in a temporary.
  void add_step(std::shared_ptr<const Operation> operation, std::vector<Place> step_inputs,
                std::vector<Place> step_outputs, std::optional<Place> workspace = {});

  Status run(const Arguments& arguments, const Threads& threads) const override;

 private:
  struct Step {
    std::shared_ptr<const Operation> operation;
    std::vector<Place> inputs;
    std::vector<Place> outputs;
    std::optional<Place> workspace;
  };

  std::vector<Step> steps_;
  WorkspaceLayout temporaries_;
  int64_t step_workspace_ = 0;
};

}  // namespace fused_quant
