// An operation made of simpler ones, run in order on parts of its tensors and on temporaries.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "ops/operation.h"

namespace fused_quant {

// Where a step's tensor starts.
struct Place {
  enum class Kind : uint8_t { input, output, temporary };

  Kind kind;
  size_t index = 0;
  int64_t offset = 0;  // In bytes.

  static Place input(size_t index = 0) { return {Kind::input, index}; }
  static Place output(size_t index = 0) { return {Kind::output, index}; }
  Place operator+(int64_t bytes) const { return {kind, index, offset + bytes}; }
};

class Sequence final : public Operation {
 public:
  static constexpr size_t kMaxStepTensors = 4;

  // Room for a tensor with non-negative strides, which lasts for the whole run.
  Place add_temporary(const Tensor& tensor);
  void add_step(std::shared_ptr<const Operation> operation, std::vector<Place> step_inputs,
                std::vector<Place> step_outputs);

  Status run(const Arguments& arguments, const Threads& threads) const override;

 private:
  struct Step {
    std::shared_ptr<const Operation> operation;
    std::vector<Place> inputs;
    std::vector<Place> outputs;
  };

  std::vector<Step> steps_;
  WorkspaceLayout temporaries_;
  int64_t step_workspace_ = 0;
};

}  // namespace fused_quant
