#pragma once

#include <span>
#include <vector>

#include "sprat/measure/bench.h"

namespace sprat::measure {

// Interpolates between ranks, as NumPy does. No samples give 0.
double percentile(std::span<const double> samples, double percent);
inline double median(std::span<const double> samples) { return percentile(samples, 50); }

Latency summarize(std::span<const double> samples);

// Warnings that times in this order drift, or scatter widely.
std::vector<std::string> stability_warnings(std::span<const double> samples);

// A ratio and its 95% interval.
struct Ratio {
  double estimate = 1;
  double low = 0;
  double high = 0;
};

// Each trial holds ratios measured with one pair of sessions. Runs within a trial share their luck, so only
// trials count as independent. With fewer than two, the interval is unbounded.
Ratio combine_trials(const std::vector<std::vector<double>>& trials);

// Whether two medians suggest a ratio far outside the interval, as when times fall into two heaps.
bool medians_mislead(double numerator, double denominator, const Ratio& ratio);

}  // namespace sprat::measure
