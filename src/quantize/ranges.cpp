#include "quantize/ranges.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sprat::quantizer {
namespace {

// The ends that are tried fall from the peak by eight to an octave, which the top bits of a float count, and
// the last is 0. Bin i holds the magnitudes between ends i + 1 and i.
constexpr int ends = 8 * 12 + 1;
constexpr int dropped_bits = 20;
constexpr int32_t one = std::bit_cast<int32_t>(1.0F);

// As a share of the peak.
float end_at(int index) {
  return index >= ends - 1 ? 0 : std::bit_cast<float>(one - (index << dropped_bits));
}

using Bins = std::array<float, ends>;

// For each end, the squared error of clipping there.
Bins clipping_errors(const double* counts) {
  Bins errors = {};
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (int i = 1; i < ends; ++i) {
    const double middle = (end_at(i - 1) + end_at(i)) / 2;
    count += counts[i - 1];
    sum += counts[i - 1] * middle;
    squares += counts[i - 1] * middle * middle;
    errors[i] =
        static_cast<float>(std::max(squares - 2 * end_at(i) * sum + count * end_at(i) * end_at(i), 0.0));
  }
  return errors;
}

}  // namespace

void Range::include(const Range& other) {
  lowest = std::min(lowest, other.lowest);
  highest = std::max(highest, other.highest);
}

ChannelStatistics::ChannelStatistics(size_t channels, std::vector<float> floors)
    : peaks(channels), floors_(std::move(floors)), sums_(channels), squares_(channels) {
  floors_.resize(channels, float{floors_[0]});
}

void ChannelStatistics::add(std::span<const float> values) {
  const size_t channels = peaks.size();
  for (size_t row = 0; channels != 0 && row < values.size(); row += channels) {
    for (size_t channel = 0; channel < channels; ++channel) {
      const float value = std::max(values[row + channel], floors_[channel]);
      peaks[channel] = std::max(peaks[channel], std::abs(value));
      sums_[channel] += value;
      squares_[channel] += double{value} * value;
    }
    ++rows_;
  }
}

void ChannelStatistics::scale(std::span<const float> factors) {
  for (size_t channel = 0; channel < peaks.size(); ++channel) {
    peaks[channel] *= factors[channel];
    sums_[channel] *= factors[channel];
    squares_[channel] *= double{factors[channel]} * factors[channel];
  }
}

double ChannelStatistics::variance(size_t channel) const {
  const double mean = sums_[channel] / rows_;
  return std::max(squares_[channel] / rows_ - mean * mean, 0.0);
}

float ChannelStatistics::peak() const { return peaks.empty() ? 0 : std::ranges::max(peaks); }

bool ChannelStatistics::all_finite() const {
  return std::ranges::all_of(squares_, [](double sum) { return std::isfinite(sum); });
}

RangeSearch::RangeSearch(float peak, Relevance relevant, std::vector<float> importance)
    : peak_(std::min(peak, std::max(-std::ranges::min(relevant.floors), relevant.ceiling))),
      relevant_(std::move(relevant)),
      importance_(std::move(importance)),
      errors_(clipping_weights.size() * ends * ends) {
  const size_t channels = std::max(importance_.size(), relevant_.floors.size());
  importance_.resize(channels, float{importance_[0]});
  relevant_.floors.resize(channels, float{relevant_.floors[0]});
}

void RangeSearch::add(std::span<const float> values) {
  if (!std::isnormal(peak_)) return;
  // Runs of equal bins would wait for one another's stores, so neighbours count apart.
  constexpr size_t lanes = 4;
  double counts[lanes][2][ends] = {};
  const float inverse = 1 / peak_;
  Range seen = seen_;
  for (size_t i = 0, channel = 0; i < values.size(); ++i) {
    const float value = std::min(std::max(values[i], relevant_.floors[channel]), relevant_.ceiling);
    seen.include({value, value});
    const int32_t below = (one - std::bit_cast<int32_t>(std::abs(value) * inverse)) >> dropped_bits;
    counts[i % lanes][value < 0 ? 0 : 1][std::clamp(below, 0, ends - 1)] += importance_[channel];
    if (++channel == importance_.size()) channel = 0;
  }
  seen_ = seen;
  float rounded = 0;  // Zeros are exact.
  for (const int side : {0, 1}) {
    for (int bin = 0; bin < ends - 1; ++bin) {
      for (size_t lane = 1; lane < lanes; ++lane) counts[0][side][bin] += counts[lane][side][bin];
      rounded += static_cast<float>(counts[0][side][bin]);
    }
  }
  const Bins below = clipping_errors(counts[0][0]);
  const Bins above = clipping_errors(counts[0][1]);
  const float energy = below.back() + above.back();
  if (energy == 0) return;
  Bins widths;
  for (int i = 0; i < ends; ++i) widths[i] = end_at(i);
  const float rounding = rounded / (255.0F * 255.0F * 12.0F);
  float* error = errors_.data();
  for (const float weight : clipping_weights) {
    for (int low = 0; low < ends; ++low) {
      for (int high = 0; high < ends; ++high) {
        const float width = widths[low] + widths[high];
        *error++ += std::sqrt(
            std::min((weight * (below[low] + above[high]) + rounding * width * width) / energy, 1.0F));
      }
    }
  }
}

Range RangeSearch::best(size_t clipping_weight) const {
  const std::span errors = std::span(errors_).subspan(clipping_weight * ends * ends, size_t{ends} * ends);
  const auto best = static_cast<int>(std::ranges::min_element(errors) - errors.begin());
  return {std::max(-end_at(best / ends) * peak_, seen_.lowest),
          std::min(end_at(best % ends) * peak_, seen_.highest)};
}

}  // namespace sprat::quantizer
