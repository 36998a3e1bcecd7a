// Benchmarks of the engine's parts, on seeded graphs. Whole models are the business of `make race`.
#pragma once

#include "kernels/sample.h"
#include "session/machine.h"

namespace sprat::bench {

// A graph, planned for this CPU and ready to run.
class Subject {
 public:
  Subject(const test::Build& build, Isa isa, int threads);

  void run() { machine_.run(loaded_, inputs_, outputs_, nullptr); }
  const Plan& plan() const { return loaded_.plan; }

 private:
  test::Sample sample_{0};
  WeightCache weights_;
  Machine machine_;
  LoadedPlan loaded_;
  std::vector<Tensor> inputs_;
  Outputs outputs_;
};

// Seconds for each run.
struct Times {
  double best = 0;
  double mean = 0;
};

// Runs the subjects by turns, each for `turn_seconds` at a time.
std::vector<Times> time_by_turns(std::span<Subject* const> subjects, int turns, double turn_seconds);

// Each prints a table. The first fails if a kernel of the table has no case.
bool bench_kernels(Isa isa);
void bench_threads(Isa isa);
void bench_scaling(Isa isa);

}  // namespace sprat::bench
