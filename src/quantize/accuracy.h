// Compares a variant's outputs with the float model's.
#pragma once

#include <map>

#include "quantize/workbench.h"

namespace sprat::quantizer {

struct Accuracy {
  std::optional<double> agreement;
  // What noise of the measured size would do to the margins of all samples seen. Few samples show a rare
  // change of class only by luck, and this needs none.
  double expected_agreement = 1;
  std::optional<double> snr_db;  // Of the worst output.
  double relative_error = 0;     // The mean over the samples, summed over the outputs.
};

class Judge {
 public:
  explicit Judge(const Workbench& bench);

  // Saves running the float model on a sample again.
  void remember(const SampleSet& set, size_t position, std::span<const Tensor> outputs);
  Accuracy measure(const Runner& variant, const SampleSet& set, std::string_view activity);

  const Runner original;

 private:
  using Key = std::pair<const SampleSource*, size_t>;

  std::vector<Tensor> expected(const SampleSet& set, size_t position, const std::vector<Tensor>& inputs);

  const Workbench& bench_;
  std::map<Key, std::vector<Tensor>> remembered_;
  size_t remembered_bytes_ = 0;
  std::vector<float> margins_;  // Between the float model's two best classes.
};

}  // namespace sprat::quantizer
