// What the samples show of a tensor's values. None of it grows with their number.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace sprat::quantizer {

// Always holds 0.
struct Range {
  float lowest = 0;
  float highest = 0;

  void include(const Range& other);
};

// Beyond these, all values mean the same to their reader.
struct Relevance {
  std::vector<float> floors = {-HUGE_VALF};  // One for each channel, or one for all.
  float ceiling = HUGE_VALF;
};

// Of the last axis. A value below its channel's floor counts as that.
class ChannelStatistics {
 public:
  explicit ChannelStatistics(size_t channels = 1, std::vector<float> floors = Relevance().floors);

  void add(std::span<const float> values);
  // As if the values had been so much larger.
  void scale(std::span<const float> factors);
  double mean(size_t channel) const { return sums_[channel] / rows_; }
  double variance(size_t channel) const;
  float peak() const;
  bool all_finite() const;
  bool is_empty() const { return rows_ == 0; }

  std::vector<float> peaks;  // The largest magnitudes.

 private:
  std::vector<float> floors_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double rows_ = 0;
};

// How much more a clipped value's squared error counts than a rounded one's. Clipping errs to one side, and
// on the values that matter most, so the best weight differs from model to model.
inline constexpr std::array<float, 3> clipping_weights = {1, 8, 64};

// Finds the range whose 8-bit codes give the least mean of the samples' relative errors. As each sample's
// error is at most 1, a rare wild one cannot take the range from all the others, as it would by squared
// error.
class RangeSearch {
 public:
  // No value is larger than `peak`. A squared error counts by its channel's `importance`, which is at most 1.
  RangeSearch(float peak, Relevance relevant, std::vector<float> importance);

  void add(std::span<const float> values);
  Range best(size_t clipping_weight) const;
  const Range& whole() const { return seen_; }

 private:
  float peak_;
  Relevance relevant_;
  std::vector<float> importance_;
  Range seen_;
  std::vector<float> errors_;  // By clipping weight, lower end and upper end.
};

}  // namespace sprat::quantizer
