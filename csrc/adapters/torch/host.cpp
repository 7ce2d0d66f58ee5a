#include "adapters/torch/host.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <set>

#include "adapters/torch/scratch.h"
#include "adapters/torch/shim.h"

namespace fused_quant::torch {
namespace {

std::atomic<bool> forked = false;
[[maybe_unused]] const int kWatchingForks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

using Choices = std::pair<std::optional<Isa>, std::string>;
std::atomic<const Choices*> forced = nullptr;

void run_on_torch_threads(void* /*context*/, int workers, Threads::Work work, void* state) {
  std::pair job(work, state);
  const auto run_range = [](int64_t begin, int64_t end, void* erased) {
    const auto [job_work, job_state] = *static_cast<decltype(job)*>(erased);
    for (int64_t worker = begin; worker < end; ++worker)
      job_work(job_state, static_cast<int>(worker));
  };
  // It fails only if `work` throws, which the core never does.
  shim().parallel_for.ignoring_failure(0, workers, 1, run_range, &job);
}

}  // namespace

Threads threads() {
  if (forked) return {};
  uint32_t count = 1;
  shim().thread_count(&count);
  return {static_cast<int>(count), run_on_torch_threads};
}

void force(std::optional<Isa> isa, const std::string& kernel) {
  // Each distinct choice is kept, so that readers need no lock. Callers hold the GIL.
  static auto& known = *new std::set<Choices>();
  forced = &*known.emplace(isa, kernel).first;
}

PlanOptions plan_options(int thread_count) {
  const Choices* choices = forced;
  if (choices == nullptr) return {thread_count};
  return {thread_count, choices->first, choices->second};
}

void check(const Status& status) {
  if (status.ok()) return;
  if (status.code() == Code::invalid_argument) throw std::invalid_argument(status.message());
  if (status.code() == Code::invalid_type) throw TypeError(status.message());
  throw std::runtime_error(status.message());
}

void check_fits_memory(const Plan& plan) {
  static const int64_t kMemory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  auto bytes = static_cast<int64_t>(plan.workspace_size());
  for (const Tensor& out : plan.outputs()) bytes += out.numel() * element_size(out.dtype);
  if (bytes > kMemory) {
    throw std::runtime_error("out and its workspace need " + std::to_string(bytes) +
                             " bytes of memory, but this machine has " + std::to_string(kMemory));
  }
}

void run(const Operator& op, const Plan& plan, std::span<const Argument> arguments,
         std::span<void* const> output_data, const Threads& threads) {
  const Scratch scratch(plan.workspace_size());
  check(op.run(plan, arguments, output_data, scratch.bytes(), threads));
}

}  // namespace fused_quant::torch
