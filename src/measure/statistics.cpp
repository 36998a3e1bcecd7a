#include "measure/statistics.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace sprat::measure {
namespace {

using timing::percentile;

constexpr size_t fewest_to_judge = 9;
constexpr double drift_limit = 0.10;
constexpr double scatter_limit = 0.25;

double mean(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

}  // namespace

Latency summarize(std::span<const double> samples) {
  if (samples.empty()) return {};
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  const size_t first = sorted.size() / 10;
  const size_t last = std::max(first + 1, sorted.size() * 9 / 10);
  return {.min = sorted.front(),
          .median = percentile(sorted, 50),
          .mean = mean(sorted),
          .trimmed_mean = mean(std::span(sorted).subspan(first, last - first)),
          .p90 = percentile(sorted, 90),
          .p99 = percentile(sorted, 99),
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

bool medians_mislead(double numerator, double denominator, const timing::Ratio& ratio) {
  constexpr double slack = 1.05;
  return numerator * slack < denominator * ratio.low || numerator > denominator * ratio.high * slack;
}

}  // namespace sprat::measure
