#pragma once

#include "sprat/measure/compare.h"

namespace sprat::measure {

// One of the two models in a comparison.
struct Contender {
  const char* label;  // "a" or "b".
  Subject& subject;
  const GraphInfo& graph;  // Optimized.
  std::span<const Tensor> first_inputs;
  std::optional<LayerSide> LayerPair::* side;
};

// Fills in the comparison's accuracy and its layers' signal-to-noise, and adds a finding if activations clip.
void assess_accuracy(const Contender& reference, const Contender& candidate, const Samples& samples,
                     const Progress& progress, Comparison& comparison);

}  // namespace sprat::measure
