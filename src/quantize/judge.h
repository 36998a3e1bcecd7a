// Compares a variant's outputs with the float model's.
#pragma once

#include <map>
#include <set>

#include "accuracy/label_count.h"
#include "accuracy/likeness.h"
#include "quantize/margins.h"
#include "quantize/network.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

struct Snr {
  double db = 0;
  double cautious_db = 0;  // The lower end of its one-sided 95% interval.
};

struct Accuracy {
  std::optional<Agreement> agreement;  // Of the output that scores classes.
  Forecast forecast;
  std::map<size_t, Snr> snrs;  // By output, of its worst part. Outputs of zeros have none.
  LikenessMeter meter;
  std::optional<LabelCount> labels;
  std::optional<double> equal_share;  // Of the elements, if all outputs are labels or flags.
  std::vector<double> errors;         // Of each sample: the outputs' relative errors, summed.

  double mean_error() const;
  std::optional<Snr> worst_snr(const std::set<size_t>& but_for = {}) const;
};

class Judge {
 public:
  Judge(const Workbench& bench, const Network& network);

  // Saves running the float model on a sample again.
  void remember(const SampleSet& set, size_t position, std::span<const Tensor> outputs);
  Accuracy measure(const Runner& variant, const SampleSet& set, std::string_view activity);

  const std::optional<ClassScores>& class_scores() const { return scores_; }
  // Whether the graph, the user or the samples so far rule out that those are some other kind of numbers.
  bool is_surely_classifier() const { return scores_ && (scores_->certain || margins_.has_clear_leaders()); }

 private:
  using Key = std::pair<const SampleSource*, size_t>;

  // An output, or one of the tensors that it is joined from: boxes would drown the scores beside them.
  struct Part {
    size_t output = 0;
    std::optional<int> axis = {};  // The part is `length` positions along it, from `first` on.
    int64_t first = 0;
    int64_t length = 0;
  };

  void add_parts(size_t output, Value value);
  void compare_scores(Tensor& exact, Tensor& rounded, Accuracy& accuracy, std::vector<double>& noises) const;
  static Tensor values_of(const Part& part, const Tensor& output);
  std::vector<Tensor> expected(const SampleSet& set, size_t position, const std::vector<Tensor>& inputs);

  const Workbench& bench_;
  Runner reference_;
  size_t outputs_;  // Before any post-processing, whose results follow them.
  std::optional<ClassScores> scores_;
  std::vector<Part> parts_;  // Of the outputs that are amounts, and not labels.
  LikenessMeter meter_;      // Empty.
  std::map<Key, std::vector<Tensor>> remembered_;
  size_t remembered_bytes_ = 0;
  Margins margins_;
};

}  // namespace sprat::quantizer
