#include "measure/statistics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace sprat::measure {
namespace {

constexpr size_t fewest_to_judge = 9;
constexpr double drift_limit = 0.10;
constexpr double scatter_limit = 0.25;
// Code alignment and page colours favour one side by up to this much, and repeating does not average it out.
constexpr double placement_bias = 0.01;

double mean(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

std::vector<double> sorted_copy(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::sort(sorted.begin(), sorted.end());
  return sorted;
}

double percentile_of_sorted(std::span<const double> sorted, double percent) {
  const double rank = percent / 100 * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], rank - std::floor(rank));
}

// The 97.5th percentile of Student's t. The last entry errs on the wide side for more degrees of freedom.
double student_t(size_t degrees) {
  constexpr double table[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201};
  return table[std::min(degrees, std::size(table)) - 1];
}

}  // namespace

double percentile(std::span<const double> samples, double percent) {
  return samples.empty() ? 0 : percentile_of_sorted(sorted_copy(samples), percent);
}

Latency summarize(std::span<const double> samples) {
  if (samples.empty()) return {};
  const std::vector<double> sorted = sorted_copy(samples);
  const size_t first = sorted.size() / 10;
  const size_t last = std::max(first + 1, sorted.size() * 9 / 10);
  return {.min = sorted.front(),
          .median = percentile_of_sorted(sorted, 50),
          .mean = mean(sorted),
          .trimmed_mean = mean(std::span(sorted).subspan(first, last - first)),
          .p90 = percentile_of_sorted(sorted, 90),
          .p99 = percentile_of_sorted(sorted, 99),
          .max = sorted.back()};
}

std::vector<std::string> stability_warnings(std::span<const double> samples) {
  if (samples.size() < fewest_to_judge) return {};
  const size_t third = samples.size() / 3;
  const double drift = median(samples.last(third)) / median(samples.first(third)) - 1;
  if (drift > drift_limit) {
    return {
        fmt::format("the last runs were {:.0f}% slower than the first: the CPU may be throttling, or "
                    "another program started",
                    100 * drift)};
  }
  if (drift < -drift_limit) {
    return {
        fmt::format("the last runs took {:.0f}% less time than the first: warm up for longer, or wait "
                    "until the machine is idle",
                    -100 * drift)};
  }
  const double scatter = (percentile(samples, 90) - percentile(samples, 10)) / median(samples);
  if (scatter > scatter_limit) {
    return {
        fmt::format("the times are noisy, with p10 and p90 {:.0f}% of the median apart: close other "
                    "programs, or use fewer threads",
                    100 * scatter)};
  }
  return {};
}

Ratio combine_trials(const std::vector<std::vector<double>>& trials) {
  std::vector<double> logs;
  for (const auto& ratios : trials) {
    if (!ratios.empty()) logs.push_back(std::log(median(ratios)));
  }
  if (logs.size() < 2)
    return {logs.empty() ? 1 : std::exp(logs[0]), 0, std::numeric_limits<double>::infinity()};

  // Yuen's interval for a trimmed mean: a trial or two that another program ruined do not widen it.
  std::sort(logs.begin(), logs.end());
  const size_t cut = logs.size() / 5;
  const size_t kept = logs.size() - 2 * cut;
  const double centre = mean(std::span(logs).subspan(cut, kept));
  const double lowest = logs[cut], highest = logs[cut + kept - 1];
  for (double& value : logs) value = std::clamp(value, lowest, highest);
  const double winsorized_mean = mean(logs);
  double squares = 0;
  for (const double value : logs) squares += (value - winsorized_mean) * (value - winsorized_mean);
  const double error = std::sqrt(squares / static_cast<double>(kept * (kept - 1)));
  const double margin = student_t(kept - 1) * error + placement_bias;
  return {std::exp(centre), std::exp(centre - margin), std::exp(centre + margin)};
}

bool medians_mislead(double numerator, double denominator, const Ratio& ratio) {
  constexpr double slack = 1.05;
  return numerator * slack < denominator * ratio.low || numerator > denominator * ratio.high * slack;
}

}  // namespace sprat::measure
