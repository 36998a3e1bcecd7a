// Decides which tensors are codes, given which layers are int8, and rewrites a graph so.
//
// A tensor is held as codes only if it comes from int8 layers and all that read it want codes. So rounding
// goes no further than speed needs: outputs, norms, attention and the residuals around them stay float.
// Only a depthwise layer's result is always codes.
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
};

// What a choice does with a site.
struct SiteUse {
  bool is_int8_layer = false;
  bool coded = false;           // It is computed as codes.
  bool is_quantized = false;    // It is computed as floats, and read as codes.
  bool is_dequantized = false;  // The other way round.

  bool is_rounded() const { return coded || is_quantized; }
};
using SiteUses = std::vector<SiteUse>;

SiteUses uses_of(const Network& network, const Choice& choice);

// Tensors that have no calibrated range can be left unmeasured.
std::set<size_t> sites_needing_ranges(const Network& network, const Choice& choice);

Quant quant_for(const Range& range, DType dtype);

// Equalizes and quantizes a float graph. With `expose_codes`, the int8 inputs and outputs become those of the
// graph; otherwise they are only rounded. Throws emit::VariesWithSize for a graph unlike the calibrated one.
void apply_recipe(Graph& graph, const Calibration& calibration, const Choice& choice, bool expose_codes);

// Sites.
struct Rounded {
  std::set<size_t> tensors;
  std::set<size_t> weights;
};

// Leaves a graph float, but rounds these as `choice` would.
void simulate_rounding(Graph& graph, const Calibration& calibration, const Choice& choice,
                       const Rounded& rounded);

}  // namespace sprat::quantizer
