#include "base/tasks.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/arithmetic.h"

namespace fused_quant {
namespace {

// Waking a spinning thread and moving its inputs between caches costs about this much.
constexpr double kCyclesPerWorker = 6000;

// Plain integers under atomic_ref, so that the unused entries cost nothing to construct.
struct alignas(kCacheLine) Share {
  int64_t next;
  int64_t end;
};

struct Job {
  TaskFunction function;
  const void* body;
  int workers;
  std::array<Share, kMaxWorkers> shares;
};

void work(void* state, int worker) {
  Job& job = *static_cast<Job*>(state);
  for (int turn = 0; turn < job.workers; ++turn) {
    Share& share = job.shares[(worker + turn) % job.workers];
    const std::atomic_ref next(share.next);
    while (next.load(std::memory_order_relaxed) < share.end) {
      const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) job.function(job.body, task, worker);
    }
  }
}

}  // namespace

int useful_workers(int threads, double cycles) {
  return static_cast<int>(
      std::clamp<double>(cycles / kCyclesPerWorker, 1, std::clamp(threads, 1, kMaxWorkers)));
}

void run_tasks(const Threads& threads, int workers, int64_t tasks, TaskFunction function,
               const void* body) {
  workers = static_cast<int>(std::min<int64_t>({workers, threads.count, kMaxWorkers, tasks}));
  if (workers <= 1 || threads.run == nullptr) {
    for (int64_t task = 0; task < tasks; ++task) function(body, task, 0);
    return;
  }
  Job job;
  job.function = function;
  job.body = body;
  job.workers = workers;
  for (int i = 0; i < workers; ++i)
    job.shares[i] = {tasks * i / workers, tasks * (i + 1) / workers};
  threads.run(threads.context, workers, work, &job);
}

}  // namespace fused_quant
