// The real interleaving, on a simulated machine whose true times are known.
#include "timing/interleaving.h"

#include <gtest/gtest.h>

namespace sprat::timing {
namespace {

struct Load {
  double slice_ms = 3;       // How long a thread runs before it is pre-empted, give or take a half.
  double away_ms = 0;        // And how long it then waits.
  bool visible = true;       // Whether processor time stands still meanwhile. Under a hypervisor it may not.
  bool fine_clocks = true;   // If not, processor time advances in ticks.
  double workers_share = 1;  // Of a core, for each worker.
  bool workers_sleep = false;
};

class Simulation : public Machine {
 public:
  Simulation(const Load& load, unsigned seed) : load_(load), random_(seed) {}

  double wall_ms() override { return wall_; }
  bool has_processor_clocks() override { return load_.fine_clocks; }
  double thread_ms() override { return load_.fine_clocks ? thread_ : 10 * std::floor(thread_ / 10); }
  double process_ms() override { return thread_ms() + workers_; }
  double cores_granted(int threads) override { return 1 + (threads - 1) * load_.workers_share; }

  // Each load has its own luck, and each run scatters. Only `parallel` of the work gains from threads.
  Runnable load(double ms, int threads = 1, double parallel = 1) {
    const double cores = cores_granted(threads);
    const double length = ms * scatter(0.02) * (1 - parallel + parallel * threads / cores);
    return {[=, this] { work(length * scatter(0.05), load_.workers_sleep ? 0 : cores - 1); }, threads};
  }

 private:
  double scatter(double size) { return std::exp(size * normal_(random_)); }
  double about(double ms) { return ms * std::uniform_real_distribution(0.5, 1.5)(random_); }

  void work(double ms, double workers) {
    wall_ += ms;
    thread_ += ms;
    workers_ += workers * ms;
    for (slice_left_ -= ms; slice_left_ < 0; slice_left_ += about(load_.slice_ms)) {
      const double away = about(load_.away_ms);
      wall_ += away;
      if (!load_.visible) thread_ += away;
    }
  }

  Load load_;
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  double wall_ = 0, thread_ = 0, workers_ = 0, slice_left_ = 0;
};

// As `compare` does it: ten trials of 300 ms.
Speedup compare(const Load& load, unsigned seed, double a_ms, double b_ms, int threads = 1) {
  Simulation machine(load, seed);
  Interleaving interleaving(machine);
  for (int trial = 0; trial < 10; ++trial) {
    const double end = machine.wall_ms() + 300;
    interleaving.run_trial(
        {machine.load(a_ms, threads), machine.load(b_ms, threads, 0.2)}, [] { return 1000; },
        [&](int64_t) { return machine.wall_ms() < end; });
  }
  return interleaving.result();
}

bool covers(const Ratio& ratio, double truth) { return ratio.low <= truth && truth <= ratio.high; }

constexpr unsigned repeats = 60, nearly_all = 55;

TEST(Interleaving, OnAnIdleMachineHoldsTheTruthAndFindsTenPercent) {
  for (const int threads : {1, 4}) {
    unsigned honest = 0, found = 0;
    for (unsigned seed = 0; seed < repeats; ++seed) {
      honest += covers(compare({}, seed, 5, 5, threads).ratio, 1);
      found += compare({}, seed, 5.5, 5, threads).ratio.low > 1;
    }
    EXPECT_GE(honest, nearly_all);
    EXPECT_GE(found, nearly_all);
  }
}

// The longer model is nearly always pre-empted and the shorter seldom, so the medians of their wall times are
// about nine times apart.
TEST(Interleaving, PreemptionDoesNotFavourTheShorterModel) {
  for (const Load& load : {Load{.away_ms = 6}, Load{.away_ms = 6, .visible = false},
                           Load{.away_ms = 6, .fine_clocks = false}, Load{.slice_ms = 12, .away_ms = 40}}) {
    for (const double b_ms : {1.0, 3.0}) {
      unsigned honest = 0, quick_honest = 0, decided = 0;
      for (unsigned seed = 0; seed < repeats; ++seed) {
        const Ratio ratio = compare(load, seed, 3.3 * b_ms, b_ms).ratio;
        honest += covers(ratio, 3.3);
        decided += ratio.low > 1;
        Simulation machine(load, seed);
        quick_honest +=
            covers(compare_speed({machine.load(3.3 * b_ms), machine.load(b_ms)}, 0.5, machine).ratio, 3.3);
      }
      EXPECT_GE(honest, nearly_all);
      EXPECT_GE(quick_honest, nearly_all);
      EXPECT_GE(decided, nearly_all);
    }
  }
}

TEST(Interleaving, TimesLeaveOutPreemption) {
  const Speedup result = compare({.away_ms = 6}, 1, 3.3, 1);
  EXPECT_NEAR(median(result.samples_ms[0]), 3.3, 0.1);
  EXPECT_NEAR(result.ratio.estimate, 3.3, 0.1);
  EXPECT_NEAR(result.lost_share, 2.0 / 3, 0.05);
}

TEST(Interleaving, GivesNoVerdictIfThreadsLackCores) {
  for (const double share : {0.0, 0.5}) {
    const Speedup result = compare({.workers_share = share}, 1, 3.3, 1, 4);
    EXPECT_TRUE(result.crowded);
    EXPECT_FALSE(result.ratio.bounded());
  }
}

TEST(Interleaving, SleepingWorkersAreNoSignOfLoad) {
  const Speedup result = compare({.workers_sleep = true}, 1, 3.3, 1, 4);
  EXPECT_TRUE(covers(result.ratio, 3.3));
  EXPECT_LT(result.ratio.high, 1.1 * result.ratio.low);
}

TEST(CombineTrials, OneTrialProvesNothing) {
  const Trial trial = {{2, 2, 2}, {6, 3}};
  const Ratio ratio = combine_trials({&trial, 1});
  EXPECT_DOUBLE_EQ(ratio.estimate, 2);
  EXPECT_FALSE(ratio.bounded());
}

TEST(CoarseClock, StillTimesWhatIsShorterThanATick) {
  // A quarter of a tick is read once in four runs. One run is interrupted.
  EXPECT_EQ(mean_below_a_tick(std::vector<double>{0, 1, 0, 0, 40, 0, 0, 1, 0}), 0.25);
  EXPECT_EQ(mean_below_a_tick(std::vector<double>{0, 0}), 0.0);
  EXPECT_FALSE(mean_below_a_tick(std::vector<double>{1, 2}));
}

}  // namespace
}  // namespace sprat::timing
