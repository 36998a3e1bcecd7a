// How often two models name the true class.
#pragma once

#include <span>
#include <string>

#include "accuracy/class_scores.h"
#include "sprat/accuracy.h"
#include "sprat/tensor.h"

namespace sprat {

class LabelCount {
 public:
  // `labels` are for so many samples, and must outlive this. Without `scores`, the first output that could
  // hold scores or classes is taken.
  LabelCount(const Labels& labels, size_t samples, const std::optional<ClassScores>& scores)
      : labels_(&labels), samples_(samples), scores_(scores) {}

  // Real values. Fails if labels that the user gave do not fit them.
  void add(size_t sample, std::span<const Tensor> reference, std::span<const Tensor> candidate);

  std::optional<Top1Accuracy> accuracy() const;
  // Why the folders were not taken for classes, if they were not.
  const std::string& warning() const { return warning_; }

 private:
  const Labels* labels_;
  size_t samples_;
  std::optional<ClassScores> scores_;
  size_t inputs_ = 0;
  size_t correct_[2] = {};
  std::string warning_;
};

}  // namespace sprat
