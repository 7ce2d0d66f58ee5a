// The first thread to arrive leads: it runs the operation, and posts each worker's share of a
// parallel loop in that worker's mailbox. The others take a mailbox each and serve it until the
// leader closes it. The leader takes back whatever nobody has started, so it never waits for a
// thread that the host has not scheduled, or means to run only afterwards.
#include "ops/program/team.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <thread>
#include <utility>

#include "base/arithmetic.h"
#include "base/tasks.h"

namespace fused_quant {
namespace {

// Some tens of microseconds: longer than the gap between two loops, far less than a time slice.
constexpr int kSpinsBeforeYielding = 2000;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// One cache line, so a handoff moves one line each way. It has no initializers, so that the unused
// ones cost nothing.
class alignas(kCacheLine) Mailbox {
 public:
  void open() { set(idle); }
  void close() { set(closed); }

  void post(Threads::Work work, void* work_state) {
    work_ = work;
    std::atomic_ref(work_state_).store(work_state, std::memory_order_relaxed);
    set(posted);
  }

  // Returns when the posted work is done, by the caller if by nobody else.
  void finish(int worker) {
    if (get() != posted || !try_work(worker)) wait_while(taken);
  }

  void serve(int worker) {
    while (wait_while(idle) != closed) {
      // The loop's state crosses from the leader's core while the mailbox is being claimed.
      const auto* state =
          static_cast<const char*>(std::atomic_ref(work_state_).load(std::memory_order_relaxed));
      __builtin_prefetch(state);
      __builtin_prefetch(state + kCacheLine);

      if (!try_work(worker)) wait_while(taken);
    }
  }

 private:
  enum State : uint8_t { idle, posted, taken, closed };

  State get() { return std::atomic_ref(state_).load(std::memory_order_acquire); }
  void set(State state) { std::atomic_ref(state_).store(state, std::memory_order_release); }

  State wait_while(State unwanted) {
    for (int spins = 0;;) {
      if (const State state = get(); state != unwanted) return state;
      if (spins == kSpinsBeforeYielding) {
        std::this_thread::yield();
      } else {
        ++spins;
        relax();
      }
    }
  }

  bool try_work(int worker) {
    State expected = posted;
    if (!std::atomic_ref(state_).compare_exchange_strong(expected, taken)) return false;
    work_(work_state_, worker);
    set(idle);
    return true;
  }

  State state_;
  Threads::Work work_;
  void* work_state_;
};

class Team {
 public:
  Team(const Operation& operation, const Arguments& arguments, int size)
      : operation_(operation), arguments_(arguments), size_(std::min(size, kMaxWorkers)) {
    for (int worker = 1; worker < size_; ++worker) mailboxes_[worker].open();
  }

  Status run(const Threads& host) {
    host.run(host.context, size_, arrive, this);
    return std::move(status_);
  }

  int loops() const { return loops_; }

 private:
  static void arrive(void* erased, int /*host_worker*/) {
    Team& team = *static_cast<Team*>(erased);
    const int seat = team.arrivals_.fetch_add(1, std::memory_order_relaxed);
    if (seat > 0) {
      team.mailboxes_[seat].serve(seat);
      return;
    }
    team.status_ = team.operation_.run(team.arguments_, {team.size_, run_loop, &team});
    for (int worker = 1; worker < team.size_; ++worker) team.mailboxes_[worker].close();
  }

  static void run_loop(void* erased, int workers, Threads::Work work, void* state) {
    Team& team = *static_cast<Team*>(erased);
    ++team.loops_;
    for (int worker = 1; worker < workers; ++worker) team.mailboxes_[worker].post(work, state);
    work(state, 0);
    for (int worker = 1; worker < workers; ++worker) team.mailboxes_[worker].finish(worker);
  }

  const Operation& operation_;
  const Arguments& arguments_;
  int size_;
  int loops_ = 0;
  Status status_;
  std::atomic<int> arrivals_ = 0;
  std::array<Mailbox, kMaxWorkers> mailboxes_;
};

class TeamOperation final : public Operation {
 public:
  explicit TeamOperation(std::shared_ptr<const Operation> inner)
      : Operation(*inner), inner_(std::move(inner)) {}

  Status run(const Arguments& arguments, const Threads& threads) const override {
    if (threads.count <= 1 || threads.run == nullptr || !pays_.load(std::memory_order_relaxed)) {
      return inner_->run(arguments, threads);
    }
    Team team(*inner_, arguments, threads.count);
    Status status = team.run(threads);
    if (status.ok() && team.loops() <= 1) pays_.store(false, std::memory_order_relaxed);
    return status;
  }

 private:
  std::shared_ptr<const Operation> inner_;
  // Until a run shows that the operation has at most one parallel loop.
  mutable std::atomic<bool> pays_ = true;
};

}  // namespace

std::shared_ptr<const Operation> with_team(std::shared_ptr<const Operation> operation) {
  return std::make_shared<TeamOperation>(std::move(operation));
}

}  // namespace fused_quant
