// The ratio of two models' times, and how sure it is.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <vector>

namespace sprat::timing {

// Interpolates between ranks, as NumPy does. No samples give 0.
double percentile(std::span<const double> samples, double percent);
inline double median(std::span<const double> samples) { return percentile(samples, 50); }
// A browser's clock can be coarser than what it times, and then some runs read 0. If any did, this is the
// mean of those that no interruption has made longer than two ticks.
std::optional<double> mean_below_a_tick(std::span<const double> samples);

// A ratio and its 95% interval.
struct Ratio {
  double estimate = 1;
  double low = 0;
  double high = HUGE_VAL;

  // If not, there is no verdict, and the estimate should not be shown.
  bool bounded() const { return high < HUGE_VAL; }
  Ratio widened(double share) const { return {estimate, low / (1 + share), high * (1 + share)}; }
};

// Runs with one pair of sessions. They share their luck, so only trials count as independent.
struct Trial {
  std::vector<double> ratios;  // Of the first side's time to the second's, in neighbouring turns.
  double total_ms[2] = {};     // Over equally many runs.
};

// No trial may be empty. With fewer than two, the interval is unbounded.
Ratio combine_trials(std::span<const Trial> trials);

}  // namespace sprat::timing
