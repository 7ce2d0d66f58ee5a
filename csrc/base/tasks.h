// Sharing numbered tasks among the host's threads.
#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "fused_quant/plan.h"

namespace fused_quant {

constexpr int kMaxWorkers = 256;

// How many of `threads` are worth waking for a job of about `cycles` processor cycles.
int useful_workers(int threads, double cycles);

// The numbers of a loop's tasks, and who has taken them.
class TaskLoop {
 public:
  // Calls work(this, worker) once for each worker that it uses.
  void run(const Threads& threads, int workers, int64_t tasks, Threads::Work work);

  // A worker's first task is its own, so a short loop shares no counter between cores.
  int64_t first_task(int worker) const { return tasks_ * worker / workers_; }
  // Negative once none is left.
  int64_t next_task(int worker, int64_t last);

 private:
  struct Share;

  int workers_ = 1;
  int64_t tasks_ = 0;
  Share* shares_ = nullptr;
};

// Calls body(task, worker) once for each task in [0, tasks), with worker in [0, workers). Each
// worker starts on its own contiguous share, so that consecutive layers find their data in the
// same core's cache, and then helps the others.
//
// Each worker calls its own copy of the body, which may so keep state between tasks. What a body
// holds by value reaches another core in one move, and what it refers to in one more each.
template <class Body>
void for_each_task(const Threads& threads, int workers, int64_t tasks, const Body& body) {
  struct alignas(kCacheLine) Loop : TaskLoop {
    Body body;
  };
  Loop{{}, body}.run(threads, workers, tasks, [](void* erased, int worker) {
    auto& loop = static_cast<Loop&>(*static_cast<TaskLoop*>(erased));
    Body own = loop.body;
    for (int64_t task = loop.first_task(worker); task >= 0; task = loop.next_task(worker, task))
      own(task, worker);
  });
}

}  // namespace fused_quant
