// Which layers are quantized, and which tensors are therefore codes.
//
// A tensor is held as 8-bit codes only if it comes from int8 layers and all that read it want such codes. So
// rounding goes no further than speed needs: outputs, norms, attention and the residuals around them stay
// float. A layer's own result is always codes where its kernel gives nothing else.
#pragma once

#include <map>
#include <set>

#include "quantize/network.h"
#include "sprat/convert.h"

namespace sprat::quantizer {

enum class Scheme {
  fixed,    // int8 weights, and activations with calibrated ranges.
  dynamic,  // int8 weights, and activations whose range is found as they run.
  int4,     // The same with 4-bit weights in groups.
};

// By layer, the mean error of each output.
using BiasErrors = std::map<size_t, std::vector<float>>;

struct Choice {
  Scheme scheme = Scheme::fixed;
  Format format = Format::onnx;
  // Whatever would be a float is 16-bit codes instead.
  bool integers_only = false;
  std::set<size_t> layers = {};  // That get the scheme.
  // Layers, tables and recurrent layers that have int8 weights even if they do not get it.
  std::set<size_t> stored = {};
  size_t clipping_weight = 0;
  bool int8_inputs = false;
  std::set<size_t> int8_outputs = {};                  // By position.
  std::shared_ptr<const BiasErrors> bias_errors = {};  // That all the above cause, once they are measured.

  bool has_layer(const Network& network, Value node) const {
    return network.is_site(node) && layers.contains(network.site_of(node));
  }
  bool takes_codes_for(Value node) const {
    return int8_inputs && node.is(input_op) && node.dtype() == DType::float32;
  }
};

// Whether each node, by id, is computed as 8-bit codes.
std::vector<bool> coded_nodes(const Network& network, const Choice& choice);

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

// For this choice and for any with fewer layers.
std::set<size_t> sites_needing_ranges(const Network& network, const Choice& choice);

}  // namespace sprat::quantizer
