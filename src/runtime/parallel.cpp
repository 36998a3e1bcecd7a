#include "runtime/parallel.h"

#include <algorithm>

namespace sprat {
namespace {

// A step's counters: its finished tasks, then for each thread the tasks taken from the front (low half) and
// from the back (high half) of its run. All start at zero.
constexpr uint64_t from_front = 1;
constexpr uint64_t from_back = uint64_t{1} << 32;

class ParallelRun {
 public:
  ParallelRun(const Program& program, const Memory& memory, Monitor* monitor, int threads,
              SharedCounter* counters)
      : program_(program), memory_(memory), monitor_(monitor), threads_(threads), counters_(counters) {}

  void join(int thread) {
    const bool reports = thread == 0 && monitor_ != nullptr;
    for (int step = 0; step < static_cast<int>(program_.steps.size()); ++step) {
      if (reports) monitor_->begin_step(step);
      take_part(step, thread);
      if (reports) monitor_->end_step(step);
      if (failed_step_.load(std::memory_order_relaxed) <= step) return;
    }
  }

  Outcome outcome() const { return {status_, failed_step_}; }

 private:
  void take_part(int step, int thread) {
    const int64_t tasks = program_.steps[step].tasks();
    SharedCounter* counters = counters_ + ptrdiff_t{step} * (threads_ + 1);
    std::atomic<uint64_t>& finished = counters[0].value;
    StepRunner runner(program_, memory_, step, thread, monitor_);
    // A lone task stays with the caller, whose cache holds the small tensors around it.
    const int runs = tasks > 1 ? threads_ : thread == 0 ? 1 : 0;
    for (int i = 0; i < runs; ++i) {
      const int owner = (thread + i) % threads_;
      const int64_t begin = (tasks * owner + threads_ - 1) / threads_;
      const int64_t end = (tasks * (owner + 1) + threads_ - 1) / threads_;
      std::atomic<uint64_t>& taken = counters[1 + owner].value;
      uint64_t done = 0;
      for (uint64_t seen = taken.load(std::memory_order_relaxed);;) {
        const auto front = static_cast<int64_t>(seen % from_back);
        const auto back = static_cast<int64_t>(seen / from_back);
        if (begin + front + back >= end) break;
        const uint64_t claimed = seen + (i == 0 ? from_front : from_back);
        if (!taken.compare_exchange_weak(seen, claimed, std::memory_order_relaxed)) continue;
        seen = claimed;
        ++done;
        if (const Status status = runner.run(static_cast<int32_t>(i == 0 ? begin + front : end - 1 - back));
            status != Status::ok) {
          status_ = status;
          failed_step_ = step;
        }
      }
      if (done != 0 &&
          finished.fetch_add(done, std::memory_order_acq_rel) + done == static_cast<uint64_t>(tasks))
        return;
    }
    for (Backoff backoff; finished.load(std::memory_order_acquire) != static_cast<uint64_t>(tasks);)
      backoff.wait();
  }

  const Program& program_;
  const Memory& memory_;
  Monitor* monitor_;
  int threads_;
  SharedCounter* counters_;
  std::atomic<Status> status_ = Status::ok;
  std::atomic<int> failed_step_ = INT32_MAX;
};

}  // namespace

Outcome execute(const Program& program, const Memory& memory, Monitor* monitor, ThreadPool& pool,
                SharedCounter* counters) {
  if (std::ranges::all_of(program.steps, [](const Step& step) { return step.tasks() == 1; }))
    return execute(program, memory, monitor);
  const int threads = pool.threads_to_use();
  if (threads == 1) return execute(program, memory, monitor);
  for (size_t i = 0; i < shared_counters(program, threads); ++i)
    counters[i].value.store(0, std::memory_order_relaxed);
  ParallelRun run(program, memory, monitor, threads, counters);
  pool.run([](void* context, int thread) { static_cast<ParallelRun*>(context)->join(thread); }, &run);
  return run.outcome();
}

}  // namespace sprat
