#include "timing/ratio.h"

#include <algorithm>
#include <numeric>

namespace sprat::timing {
namespace {

double mean(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

// The interval of the mean of `kept` logarithms, from the spread of `values`.
Ratio interval_around(double centre, std::span<const double> values, size_t kept) {
  // The 97.5th percentile of Student's t. The last entry errs on the wide side for more degrees of freedom.
  constexpr double student_t[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228};
  const double middle = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - middle) * (value - middle);
  const double error = std::sqrt(squares / static_cast<double>(kept * (kept - 1)));
  const double margin = student_t[std::min(kept - 1, std::size(student_t)) - 1] * error;
  return {std::exp(centre), std::exp(centre - margin), std::exp(centre + margin)};
}

// Yuen's interval for the trimmed mean of the trials' medians. Rare interruptions do not widen it.
Ratio ratio_of_medians(std::span<const Trial> trials) {
  std::vector<double> logs;
  for (const Trial& trial : trials) logs.push_back(std::log(median(trial.ratios)));
  std::ranges::sort(logs);
  const size_t cut = logs.size() / 5;
  const size_t kept = logs.size() - 2 * cut;
  const double centre = mean(std::span(logs).subspan(cut, kept));
  const double lowest = logs[cut], highest = logs[cut + kept - 1];
  for (double& value : logs) value = std::clamp(value, lowest, highest);
  return interval_around(centre, logs, kept);
}

// Noisier, but fair however frequent the interruptions: each side loses time in proportion to its length.
// The interval is the delta method's.
Ratio ratio_of_totals(std::span<const Trial> trials) {
  double first = 0, second = 0;
  for (const Trial& trial : trials) {
    first += trial.total_ms[0];
    second += trial.total_ms[1];
  }
  std::vector<double> influences;
  for (const Trial& trial : trials) {
    influences.push_back(static_cast<double>(trials.size()) *
                         (trial.total_ms[0] / first - trial.total_ms[1] / second));
  }
  return interval_around(std::log(first / second), influences, trials.size());
}

}  // namespace

double percentile(std::span<const double> samples, double percent) {
  if (samples.empty()) return 0;
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  const double rank = percent / 100 * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], rank - std::floor(rank));
}

std::optional<double> mean_below_a_tick(std::span<const double> samples) {
  if (std::ranges::count(samples, 0.0) == 0) return {};
  double tick = HUGE_VAL;
  for (const double sample : samples) tick = sample > 0 ? std::min(tick, sample) : tick;
  std::vector<double> kept(samples.begin(), samples.end());
  std::erase_if(kept, [&](double sample) { return sample > 2.5 * tick; });
  return mean(kept);
}

Ratio combine_trials(std::span<const Trial> trials) {
  if (trials.size() < 2) return {trials.empty() ? 1 : median(trials[0].ratios)};
  // Code alignment and page colours favour one side by up to this much, and repeating does not average it
  // out.
  constexpr double placement_bias = 0.01;
  const Ratio medians = ratio_of_medians(trials).widened(placement_bias);
  const Ratio totals = ratio_of_totals(trials).widened(placement_bias);
  const auto holds = [](const Ratio& ratio, double value) {
    return ratio.low <= value && value <= ratio.high;
  };
  if (holds(medians, totals.estimate)) return medians;
  // Interruptions that no clock shows, such as a hypervisor's, may be in most runs of the longer model and in
  // few of the shorter one's. Then they are in only one of the medians.
  return {holds(totals, medians.estimate) ? medians.estimate : totals.estimate,
          std::min(medians.low, totals.low), std::max(medians.high, totals.high)};
}

}  // namespace sprat::timing
