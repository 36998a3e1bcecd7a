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

}  // namespace sprat::measure
