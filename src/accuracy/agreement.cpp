#include "accuracy/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/failure.h"

namespace sprat {

ScoreRows::ScoreRows(const Tensor& scores, int axis)
    : values_(scores.values<const float>()),
      classes_(static_cast<size_t>(scores.shape()[axis])),
      stride_(static_cast<size_t>(scores.shape().product(axis + 1, scores.shape().rank()))) {}

std::vector<size_t> ScoreRows::best(size_t row, size_t count) const {
  std::vector<size_t> labels(classes_);
  std::iota(labels.begin(), labels.end(), size_t{0});
  count = std::min(count, classes_);
  std::ranges::partial_sort(labels, labels.begin() + static_cast<ptrdiff_t>(count), {}, [&](size_t label) {
    return std::pair(std::isnan(at(row, label)) ? HUGE_VALF : -at(row, label), label);
  });
  labels.resize(count);
  return labels;
}

size_t ScoreRows::top(size_t row) const {
  const float* scores = &values_[row / stride_ * classes_ * stride_ + row % stride_];
  size_t best = 0;
  float highest = -HUGE_VALF;
  for (size_t label = 0; label < classes_; ++label) {
    if (!(scores[label * stride_] > highest)) continue;
    highest = scores[label * stride_];
    best = label;
  }
  return best;
}

std::array<double, 2> share_interval(double share, double trials) {
  if (trials <= 0) return {0, 1};
  constexpr double z = 1.959964;
  const double pull = z * z / trials;
  const double centre = (share + pull / 2) / (1 + pull);
  const double reach = std::sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull);
  return {std::clamp(centre - reach, 0.0, share), std::clamp(centre + reach, share, 1.0)};
}

void Agreement::add(const Tensor& reference, const Tensor& candidate, int axis) {
  const Shape& shape = reference.shape();
  require(reference.elements() == candidate.elements() && axis < shape.rank(),
          "scores of shapes {} and {} cannot be compared", shape, candidate.shape());
  if (reference.elements() == 0) return;
  const Tensor first = unwrap(reference.to(DType::float32));
  const Tensor second = unwrap(candidate.to(DType::float32));
  const ScoreRows wanted(first, axis);
  const ScoreRows found(Tensor::borrow(DType::float32, shape, second.data()), axis);
  const size_t each = wanted.rows() / static_cast<size_t>(axis > 0 ? shape[0] : 1);
  for (size_t start = 0; start < wanted.rows(); start += each) {
    size_t agreeing = 0;
    for (size_t row = start; row < start + each; ++row) agreeing += wanted.top(row) == found.top(row) ? 1 : 0;
    shares_.push_back(static_cast<double>(agreeing) / static_cast<double>(each));
    agreeing_ += agreeing;
    rows_ += each;
  }
}

double Agreement::share() const {
  return rows_ == 0 ? 0 : static_cast<double>(agreeing_) / static_cast<double>(rows_);
}

std::array<double, 2> Agreement::interval() const {
  const double mean = share();
  const auto inputs = static_cast<double>(shares_.size());
  double squares = 0;
  for (const double own : shares_) squares += (own - mean) * (own - mean);
  // As many independent trials as would scatter the mean so much. A few inputs say little of their scatter.
  constexpr double enough_inputs = 8;
  const double trials =
      inputs >= enough_inputs && squares > 0 ? mean * (1 - mean) * inputs * (inputs - 1) / squares : inputs;
  return share_interval(mean, std::clamp(trials, inputs, static_cast<double>(rows_)));
}

}  // namespace sprat
