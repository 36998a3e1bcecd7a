#include "quantize/margins.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sprat::quantizer {
namespace {

constexpr size_t most_leads = 4096;
constexpr size_t rivals = 5;

// Of a sample's pixels or tokens, every so manyth is looked at.
size_t spacing(const ScoreRows& scores) { return scores.rows() / 16 + 1; }

// The best score's height above the mean, in standard deviations, over that of a Gaussian's largest draw.
double prominence_of(const ScoreRows& scores, size_t row, double best) {
  const auto classes = static_cast<double>(scores.classes());
  double mean = 0;
  double variance = 0;
  for (size_t label = 0; label < scores.classes(); ++label) mean += scores.at(row, label) / classes;
  for (size_t label = 0; label < scores.classes(); ++label)
    variance += (scores.at(row, label) - mean) * (scores.at(row, label) - mean) / classes;
  return variance > 0 ? (best - mean) / std::sqrt(variance * 2 * std::log(classes)) : 0;
}

}  // namespace

void Margins::add(const ScoreRows& scores) {
  for (size_t row = 0; row < scores.rows() && !is_full(); row += spacing(scores)) {
    const std::vector<size_t> labels = scores.best(row, 2);
    const double best = scores.at(row, labels[0]);
    const double lead = best - scores.at(row, labels[1]);
    // An exact tie comes from padding or saturation, which int8 shares.
    if (!(lead > 0) || std::isinf(lead)) continue;
    leads_.push_back(lead);
    prominence_ += prominence_of(scores, row, best);
  }
}

bool Margins::is_full() const { return leads_.size() >= most_leads; }

bool Margins::has_clear_leaders() const {
  constexpr size_t fewest = 8;
  return leads_.size() >= fewest && prominence_ > 1.25 * static_cast<double>(leads_.size());
}

Forecast Margins::forecast(const std::vector<double>& noises, size_t samples) const {
  if (leads_.empty() || noises.empty()) return {};
  // The density at zero of an exponential that is fitted to the smallest leads.
  std::vector<double> sorted = leads_;
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(sorted.size());
  const double smallest = std::min(std::ceil(count / 2), std::ceil(2.5 * std::sqrt(count)));
  double exposure = 0;
  for (const double lead : sorted) exposure += std::min(lead, sorted[static_cast<size_t>(smallest) - 1]);
  const double density = smallest / exposure;

  // Gaussian noise takes this many of its deviations from a lead, on average.
  constexpr double mean_loss = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  double changes = 0;
  double squares = 0;
  for (const double noise : noises) {
    const double chance = std::isnan(noise) ? 1 : -std::expm1(-mean_loss * density * noise);
    changes += chance / static_cast<double>(noises.size());
    squares += chance * chance / static_cast<double>(noises.size());
  }
  if (changes == 0) return {};
  // Both are relative variances. Few samples may hide how much the noise differs between inputs.
  constexpr double least_scatter = 0.25;
  const double scatter = std::max(squares / (changes * changes) - 1, least_scatter);
  const double error = std::sqrt(1 / smallest + scatter / static_cast<double>(samples));
  return {1 - changes, std::max(1 - changes * (1 + caution * error), 0.0)};
}

void add_noises(const ScoreRows& expected, const ScoreRows& found, float least, std::vector<double>& noises) {
  for (size_t row = 0; row < expected.rows(); row += spacing(expected)) {
    std::vector<size_t> labels = expected.best(row, rivals + 1);
    std::erase_if(labels, [&](size_t label) {
      return !std::isfinite(expected.at(row, label)) || expected.at(row, label) < least;
    });
    if (labels.size() < 2) continue;
    const auto error = [&](size_t label) { return double{found.at(row, label)} - expected.at(row, label); };
    double squares = 0;
    for (const size_t label : labels)
      squares += (error(label) - error(labels[0])) * (error(label) - error(labels[0]));
    noises.push_back(std::sqrt(squares / static_cast<double>(labels.size() - 1)));
  }
}

}  // namespace sprat::quantizer
