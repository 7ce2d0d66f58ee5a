#include "base/tasks.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace fused_quant {
namespace {

// Waking a spinning thread and moving its inputs between caches costs about this much.
constexpr double kCyclesPerWorker = 6000;

}  // namespace

// Plain integers under atomic_ref, so that the unused entries cost nothing to construct.
struct alignas(kCacheLine) TaskLoop::Share {
  int64_t next;
  int64_t end;
};

int useful_workers(int threads, double cycles) {
  return static_cast<int>(
      std::clamp<double>(cycles / kCyclesPerWorker, 1, std::clamp(threads, 1, kMaxWorkers)));
}

void TaskLoop::run(const Threads& threads, int workers, int64_t tasks, Threads::Work work) {
  if (tasks <= 0) return;
  tasks_ = tasks;
  workers = static_cast<int>(std::min<int64_t>({workers, threads.count, kMaxWorkers, tasks}));
  if (workers <= 1 || threads.run == nullptr) return work(this, 0);
  workers_ = workers;
  std::array<Share, kMaxWorkers> shares;
  if (tasks > workers) {
    shares_ = shares.data();
    for (int i = 0; i < workers; ++i) shares[i] = {first_task(i) + 1, first_task(i + 1)};
  }
  threads.run(threads.context, workers, work, this);
  shares_ = nullptr;
}

int64_t TaskLoop::next_task(int worker, int64_t last) {
  if (shares_ == nullptr) return workers_ == 1 && last + 1 < tasks_ ? last + 1 : -1;
  for (int turn = 0; turn < workers_; ++turn) {
    Share& share = shares_[(worker + turn) % workers_];
    const std::atomic_ref next(share.next);
    // Its owner would finish a last task sooner than its data could cross to this core.
    if (turn > 0 && next.load(std::memory_order_relaxed) + 1 >= share.end) continue;
    if (const int64_t task = next.fetch_add(1, std::memory_order_relaxed); task < share.end)
      return task;
  }
  return -1;
}

}  // namespace fused_quant
