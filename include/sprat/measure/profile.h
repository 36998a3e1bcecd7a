#pragma once

#include "sprat/measure/bench.h"
#include "sprat/measure/finding.h"

namespace sprat::measure {

struct StepTime {
  double ms = 0;
  double peak_share = 0;  // Multiply-adds a second over the peak of all threads. Winograd can pass 1.
};

struct Profile {
  Setup setup;
  PlanInfo plan;
  Peak peak;  // Of one core.
  int64_t runs = 0;
  // Of unprofiled calls that alternated with the profiled ones: the median, or the mean if the calls differ.
  // The steps, the overhead and the two other times add up to it.
  double total_ms = 0;
  std::vector<StepTime> steps;  // One for each of the plan's.
  std::vector<double> node_ms;  // By optimized node: its part of its step's time.
  RunTimes typical_run;
  std::vector<Finding> findings;
  Overhead overhead;
  double other_steps_ms = 0;  // Steps that only the plans of other inputs have.
  double rest_ms = 0;  // Checking inputs and guards, and segments that ran for a plan that did not fit.
  std::vector<std::string> warnings;

  double steps_ms() const {
    double ms = 0;
    for (const StepTime& step : steps) ms += step.ms;
    return ms;
  }
};

struct ProfileOptions {
  Budget budget;
  Progress progress;
};

Result<Profile> profile(Subject& subject, const Samples& samples = {}, const ProfileOptions& options = {});

}  // namespace sprat::measure
