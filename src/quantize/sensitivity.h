// Finds how much of the outputs' error comes from rounding each tensor, and each layer's weights.
//
// The errors are small and unrelated, so their squares add, and give the error of any choice of int8 layers.
// Most of it comes from a few tensors. So runs of neighbours are rounded together, in a model that is
// otherwise float, and only the runs that matter are halved and tried again.
#pragma once

#include "quantize/judge.h"
#include "quantize/recipe.h"

namespace sprat::quantizer {

// Squared relative errors of the outputs, by site.
struct Sensitivities {
  std::vector<double> of_tensor;
  std::vector<double> of_weights;

  void add(const Sensitivities& other, double weight);
  double squared_error(const SiteUses& uses) const;
};

// Of those `suspects`, rounded as by `all`. Runs each sample `most_trials` times at most.
Sensitivities measure_sensitivities(Workbench& bench, Judge& judge, const Network& network,
                                    const Calibration& calibration, const Choice& all,
                                    const Rounded& suspects, const SampleSet& samples, size_t most_trials);

}  // namespace sprat::quantizer
