// The two listeners of a run: the caller's trace hooks, and the profiler.
#pragma once

#include <chrono>

#include "plan/plan.h"
#include "runtime/executor.h"
#include "sprat/session.h"

namespace sprat {

class Tracing final : public Monitor {
 public:
  Tracing(const TraceHooks& hooks, const Plan& plan) : hooks_(hooks), plan_(plan) {}

  void begin_step(int step) override { hooks_.begin(hooks_.context, (*plan_.step_names)[step].c_str()); }
  void end_step(int /*step*/) override { hooks_.end(hooks_.context); }
  void begin_task(int /*step*/, int /*thread*/) override {}
  void end_stage(int /*step*/, int /*stage*/, int /*thread*/) override {}

 private:
  const TraceHooks& hooks_;
  const Plan& plan_;
};

// Times one run. Each thread writes only to its own record, which is allocated beforehand.
class Timing final : public Monitor {
 public:
  Timing(const Plan& plan, int threads);

  void begin_step(int step) override;
  void end_step(int step) override;
  void begin_task(int step, int thread) override;
  void end_stage(int step, int stage, int thread) override;

  // Appends this run's steps, as if it had followed the others at once.
  void add_to(RunTimes& times) const;

 private:
  struct alignas(64) ThreadRecord {
    std::vector<TaskTime> tasks;
    std::vector<int64_t> stage_ns;  // As in Plan::stages.
  };

  const Plan& plan_;
  int64_t start_ns_ = 0;
  std::vector<int64_t> step_ends_;
  std::vector<ThreadRecord> threads_;
};

}  // namespace sprat
