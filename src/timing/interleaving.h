// Times two models against each other, on a machine that may be busy.
//
// They take short turns in random order, so that both meet the same changes in the machine's speed. That
// alone is not fair: a run that is longer than a time slice is always pre-empted, and a short one seldom. So
// a run counts only the time for which its thread had a core. With several threads that is not enough either,
// since they wait for each other and the pool falls back on fewer. Such a turn counts only if every thread
// had a core, and if too few turns do, the interval is unbounded.
#pragma once

#include <array>
#include <functional>
#include <random>

#include "sprat/session.h"
#include "timing/machine.h"
#include "timing/ratio.h"

namespace sprat::timing {

struct Runnable {
  std::function<void()> run;
  int threads = 1;  // That a run keeps busy.
};

// A plan with nothing to share runs on the caller alone.
int busy_threads(const Session& session, const PlanInfo& plan);
// The session and the inputs must outlive the result.
Runnable runnable(Session& session, std::span<const Tensor> inputs, const std::string& method = {});

// The time of one call, without that for which its thread had no core.
double unpreempted_ms(const std::function<void()>& run, Machine& machine = this_machine());

struct Speedup {
  Ratio ratio;                                    // The first side's time over the second's.
  std::array<std::vector<double>, 2> samples_ms;  // Every run, without the time for which it was pre-empted.
  double lost_share = 0;                          // Of the cores' time that the runs wanted.
  bool crowded = false;                           // The ratio is unbounded for want of free cores.
};

class Interleaving {
 public:
  explicit Interleaving(Machine& machine = this_machine()) : machine_(machine) {}

  // Gives both sides a turn of equally many runs, at most `most_runs()`, until `another(runs)` says no. They
  // must have run before.
  void run_trial(const std::array<Runnable, 2>& sides, const std::function<int64_t()>& most_runs,
                 const std::function<bool(int64_t runs)>& another);
  // Whether a run is so long that a few of them say enough.
  bool runs_are_long() const;
  Speedup result() const;

 private:
  struct Turn;

  Turn take_turn(const Runnable& side, int64_t runs, std::vector<double>& samples_ms);

  Machine& machine_;
  std::mt19937 random_{0};
  double slower_ms_ = 0;
  std::array<std::vector<double>, 2> samples_ms_;
  std::vector<Trial> all_trials_;
  std::vector<Trial> sound_trials_;  // Only the turns in which every thread had a core.
  double wanted_ms_ = 0;             // Of processor time.
  double granted_ms_ = 0;
};

// A quick comparison of two sessions that are not loaded afresh: for about `seconds`, or five runs each.
Speedup compare_speed(const std::array<Runnable, 2>& sides, double seconds,
                      Machine& machine = this_machine());

}  // namespace sprat::timing
