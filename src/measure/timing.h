// The pieces that bench, profile and compare share.
#pragma once

#include "base/stopwatch.h"
#include "sprat/measure/bench.h"

namespace sprat::measure {

// Counts runs against a Budget, and reports progress.
class Allowance {
 public:
  // `default_seconds` applies if the budget has no limit, and is then stretched to a few runs of a slow
  // model, or to one run of each of `inputs`.
  Allowance(const Budget& budget, double default_seconds, Progress progress, std::string activity,
            size_t inputs = 1);

  // Call after each run: whether to make another.
  bool another(int64_t runs_made = 1);
  int64_t runs() const { return runs_; }
  bool interrupted() const { return interrupted_; }

 private:
  Budget budget_;
  double default_seconds_;
  double fewest_runs_;
  Progress progress_;
  std::string activity_;
  Stopwatch watch_;
  int64_t runs_ = 0;
  bool interrupted_ = false;
};

double time_run(Subject& subject, std::span<const Tensor> inputs);

// Runs as often as the budget says, or else until the time stops falling. Returns the count.
int64_t warm_up(Subject& subject, std::span<const Tensor> inputs, const Budget& budget,
                const Progress& progress);

}  // namespace sprat::measure
