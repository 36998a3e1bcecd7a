// How often two models name the same class, and how well the samples pin that share down.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "sprat/tensor.h"

namespace sprat {

// A float32 tensor as rows of class scores. Its elements must outlive this.
class ScoreRows {
 public:
  ScoreRows(const Tensor& scores, int axis);

  size_t rows() const { return classes_ == 0 ? 0 : values_.size() / classes_; }
  size_t classes() const { return classes_; }
  float at(size_t row, size_t label) const {
    return values_[(row / stride_ * classes_ + label) * stride_ + row % stride_];
  }
  // The highest first. Of equal scores the first wins, and NaN loses.
  std::vector<size_t> best(size_t row, size_t count) const;
  size_t top(size_t row) const;

 private:
  std::span<const float> values_;
  size_t classes_;
  size_t stride_;
};

// Wilson's 95% interval for a share that was seen in so many independent trials.
std::array<double, 2> share_interval(double share, double trials);

class Agreement {
 public:
  // Real values of any float type. `candidate` is read in the shape of `reference`.
  void add(const Tensor& reference, const Tensor& candidate, int axis);

  size_t rows() const { return rows_; }
  double share() const;
  // 95%. The pixels or tokens of one input tend to change class together, and count for less than a trial
  // each.
  std::array<double, 2> interval() const;

 private:
  size_t rows_ = 0;
  size_t agreeing_ = 0;
  std::vector<double> shares_;  // Of each input in a batch.
};

}  // namespace sprat
