// Rewrites a float graph as a choice says.
#pragma once

#include "quantize/calibration.h"
#include "quantize/choice.h"

namespace sprat::quantizer {

// Equalizes and quantizes a float graph. With `expose_codes`, the int8 inputs and outputs become those of the
// graph; otherwise they are only rounded. Throws emit::VariesWithSize for a graph unlike the calibrated one.
void apply_recipe(Graph& graph, const Calibration& calibration, const Choice& choice, bool expose_codes);

// A node's operands with its weights rounded, but as plain floats, which no pass takes for quantized ones.
// `x` is a layer's new input.
std::vector<Value> with_rounded_weights(Value node, const RoundedWeights& rounded, Value x = {});

// Sites.
struct Rounded {
  std::set<size_t> tensors = {};
  std::set<size_t> weights = {};
};

// Leaves a graph float, but rounds these as `choice` would.
void simulate_rounding(Graph& graph, const Calibration& calibration, const Choice& choice,
                       const Rounded& rounded);

}  // namespace sprat::quantizer
