#pragma once

#include <span>
#include <vector>

#include "sprat/measure/bench.h"
#include "timing/ratio.h"

namespace sprat::measure {

using timing::median;

Latency summarize(std::span<const double> samples);

// Warnings that times in this order drift, or scatter widely.
std::vector<std::string> stability_warnings(std::span<const double> samples);

// Whether two medians suggest a ratio far outside the interval, as when times fall into two heaps.
bool medians_mislead(double numerator, double denominator, const timing::Ratio& ratio);

}  // namespace sprat::measure
