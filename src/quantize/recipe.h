// Decides which tensors are codes, given which layers are int8, and rewrites a graph so.
//
// A tensor is held as codes only if it comes from int8 layers and all that read it want codes. So rounding
// goes no further than speed needs: outputs, norms, attention and the residuals around them stay float.
#pragma once

#include <set>

#include "quantize/equalize.h"
#include "quantize/rounding.h"

namespace sprat::quantizer {

// What the samples have shown. All is by site.
struct Calibration {
  std::vector<const Op*> signature;
  Equalization equalization;
  std::map<size_t, std::array<Range, clipping_weights.size()>> ranges;
  std::map<size_t, RoundedWeights> weights;
};

struct Choice {
  std::set<size_t> layers;  // The int8 ones.
  size_t clipping_weight = 0;
  bool dynamic = false;
  bool int8_inputs = false;
  std::set<size_t> int8_outputs;  // By position.
  // Layers whose result is rounded although nothing asks for it, to measure what that does.
  std::set<size_t> rounded_results;
};

// By node id.
struct Roles {
  std::vector<bool> from_codes;  // It can be computed on codes from int8 layers.
  std::vector<bool> coded;
};

Roles roles_for(const Network& network, const Choice& choice);

// Tensors that have no calibrated range can be left unmeasured.
std::set<size_t> sites_needing_ranges(const Network& network, const Choice& choice);

Quant quant_for(const Range& range, DType dtype);

// Equalizes and quantizes a float graph. With `expose_codes`, the int8 inputs and outputs become those of the
// graph; otherwise they are only rounded. Throws emit::VariesWithSize for a graph unlike the calibrated one.
void apply_recipe(Graph& graph, const Calibration& calibration, const Choice& choice, bool expose_codes);

}  // namespace sprat::quantizer
