// A plan is an operator fixed to its shapes, strides and qparams. Making one checks the arguments
// and allocates; running one allocates nothing.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fused_quant/isa.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

// The host's threads. `run` must call work(state, i) once for each i in [0, workers), and return
// when all those calls have. It may make them at the same time or one after another.
struct Threads {
  using Work = void (*)(void* state, int worker);

  int count = 1;
  void (*run)(void* context, int workers, Work work, void* state) = nullptr;
  void* context = nullptr;
};

struct PlanOptions {
  int threads = 1;         // The most that a run will use. Each needs its own share of workspace.
  std::optional<Isa> isa;  // default_isa() if absent.
  std::string kernel;      // Forces a convolution kernel by name, for tests and benchmarks.
  // Whether many other plans run between two runs of this one. Its weights then come from memory,
  // which favours kernels that pack them smaller.
  bool whole_model = false;
};

class Operation;

// Immutable and cheap to copy. Several threads may run one plan, each with its own workspace.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const Operation> operation) : operation_(std::move(operation)) {}

  // The tensors that a run reads and writes. Constants are not among them: the plan holds those.
  const std::vector<Tensor>& inputs() const;
  const std::vector<Tensor>& outputs() const;
  const Tensor& output() const { return outputs().front(); }

  size_t workspace_size() const;
  // What will run, such as "winograd4/avx2". With "a|b", each run picks one by its input.
  const std::string& kernel() const;

  // Each pointer is the first element of the matching tensor. The workspace needs no alignment.
  Status run(std::span<const void* const> input_data, std::span<void* const> output_data,
             std::span<std::byte> workspace, const Threads& threads = {}) const;
  Status run(const void* input_data, void* output_data, std::span<std::byte> workspace,
             const Threads& threads = {}) const;

  const std::shared_ptr<const Operation>& operation() const { return operation_; }

 private:
  std::shared_ptr<const Operation> operation_;
};

}  // namespace fused_quant
