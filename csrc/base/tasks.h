// Sharing numbered tasks among the host's threads.
#pragma once

#include <cstdint>

#include "fused_quant/plan.h"

namespace fused_quant {

constexpr int kMaxWorkers = 256;

// How many of `threads` are worth waking for a job of about `cycles` processor cycles.
int useful_workers(int threads, double cycles);

using TaskFunction = void (*)(const void* body, int64_t task, int worker);
void run_tasks(const Threads& threads, int workers, int64_t tasks, TaskFunction function,
               const void* body);

// Calls body(task, worker) once for each task in [0, tasks), with worker in [0, workers). Each
// worker starts on its own contiguous share, so that consecutive layers find their data in the
// same core's cache, and then helps the others.
template <class Body>
void for_each_task(const Threads& threads, int workers, int64_t tasks, const Body& body) {
  run_tasks(
      threads, workers, tasks,
      [](const void* erased, int64_t task, int worker) {
        (*static_cast<const Body*>(erased))(task, worker);
      },
      &body);
}

}  // namespace fused_quant
