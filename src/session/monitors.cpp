#include "session/monitors.h"

#include <algorithm>

namespace sprat {
namespace {

int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Timing::Timing(const Plan& plan, int threads)
    : plan_(plan), step_ends_(plan.steps.size()), threads_(threads) {
  size_t tasks = 0;
  for (const Step& step : plan.steps) tasks += step.tasks();
  for (ThreadRecord& record : threads_) {
    record.tasks.reserve(tasks);
    record.stage_ns.resize(plan.stages.size());
  }
}

void Timing::begin_step(int step) {
  if (step == 0) start_ns_ = now_ns();
}

void Timing::end_step(int step) { step_ends_[step] = now_ns(); }

void Timing::begin_task(int step, int thread) {
  const int64_t now = now_ns();
  threads_[thread].tasks.push_back({step, thread, now, now});
}

void Timing::end_stage(int step, int stage, int thread) {
  ThreadRecord& record = threads_[thread];
  const int64_t now = now_ns();
  record.stage_ns[plan_.steps[step].first_stage + stage] += now - record.tasks.back().end_ns;
  record.tasks.back().end_ns = now;
}

void Timing::add_to(RunTimes& times) const {
  const int earlier = static_cast<int>(times.step_ns.size());
  // A worker may be under way before the caller is.
  int64_t start = start_ns_;
  for (const ThreadRecord& record : threads_) {
    if (!record.tasks.empty()) start = std::min(start, record.tasks[0].start_ns);
  }
  start -= times.total_ns;
  for (size_t step = 0; step < plan_.steps.size(); ++step) {
    times.step_ns.push_back(step_ends_[step] - start - times.total_ns);
    times.total_ns = step_ends_[step] - start;
    std::vector<int64_t>& stages = times.stage_ns.emplace_back(plan_.steps[step].stage_count);
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      for (const ThreadRecord& record : threads_)
        stages[stage] += record.stage_ns[plan_.steps[step].first_stage + stage];
    }
  }
  for (const ThreadRecord& record : threads_) {
    for (const TaskTime& task : record.tasks)
      times.tasks.push_back({earlier + task.step, task.thread, task.start_ns - start, task.end_ns - start});
  }
}

}  // namespace sprat
