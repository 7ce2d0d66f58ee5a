// What a call takes from the Python process that it runs in: torch's threads, the forced choices,
// scratch memory, and exceptions. Only force() needs the GIL.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "fused_quant/fused_quant.h"

namespace fused_quant::torch {

// torch's intra-op threads. A forked child gets one thread, since OpenMP's pool does not survive.
Threads threads();

// For every later call in the process. An empty kernel name leaves the choice free.
void force(std::optional<Isa> isa, const std::string& kernel);
// The forced choices, for up to `thread_count` threads.
PlanOptions plan_options(int thread_count);

// Python sees std::invalid_argument as ValueError, and this too unless it passes through pybind11.
struct TypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Throws std::invalid_argument, TypeError or std::runtime_error for a failure.
void check(const Status& status);

template <class T>
T unwrap(Result<T> result) {
  check(result.status());
  return *std::move(result);
}

// Throws if the plan's results and workspace could not fit in this machine's memory. The system
// may grant such a request and then kill the process for using it.
void check_fits_memory(const Plan& plan);

// Runs a boxed call on this thread's scratch memory.
void run(const Operator& op, const Plan& plan, std::span<const Argument> arguments,
         std::span<void* const> output_data, const Threads& threads);

}  // namespace fused_quant::torch
