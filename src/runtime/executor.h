// Runs a Program. Nothing here allocates, throws or needs an operating system.
#pragma once

#include "runtime/program.h"

namespace sprat {

struct Memory {
  std::byte* const* slots;
  std::byte* scratch;  // Program::scratch_bytes for each thread.
};

// Hears of a run's progress. Steps are reported by the calling thread, stages by the thread that ran them.
class Monitor {
 public:
  virtual void begin_step(int step) = 0;
  virtual void end_step(int step) = 0;
  virtual void begin_task(int step, int thread) = 0;
  virtual void end_stage(int step, int stage, int thread) = 0;

 protected:
  ~Monitor() = default;
};

struct Outcome {
  Status status = Status::ok;
  int step = 0;  // The one that failed.
};

// One thread's part in one step.
class StepRunner {
 public:
  StepRunner(const Program& program, const Memory& memory, int step, int thread, Monitor* monitor);
  Status run(int32_t task);

 private:
  // The rows of a stage's result that are in its buffer.
  struct Held {
    int32_t first;
    int32_t end;
  };

  const Program& program_;
  const Step& step_;
  std::byte* const* slots_;
  std::byte* scratch_;
  Monitor* monitor_;
  int step_index_;
  int thread_;
  int32_t next_task_ = 0;
  Held held_[max_step_stages] = {};
};

// On the calling thread alone. `monitor` may be null.
Outcome execute(const Program& program, const Memory& memory, Monitor* monitor);

}  // namespace sprat
