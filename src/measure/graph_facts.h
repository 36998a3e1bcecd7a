// Questions about a GraphInfo that several reports ask.
#pragma once

#include <vector>

#include "sprat/plan_info.h"

namespace sprat::measure {

inline bool has_weights(const NodeInfo& node) { return !node.constant && node.weight_shape.rank() > 0; }

// Whether the node only rearranges or picks the values of its first input.
bool moves_values(const NodeInfo& node);

// Whether the node is a layer that multiplies codes of a fixed scale by integer weights.
bool is_integer_layer(const GraphInfo& graph, const NodeInfo& node);

// Whether any of its work is on codes or with integer weights.
bool is_quantized(const GraphInfo& graph);

// "fp32", "int8" or "dynamic".
const char* layer_precision(const GraphInfo& graph, const NodeInfo& layer);

// The operator as a user would name it: "sigmoid" for a "unary".
std::string operation_name(const NodeInfo& node);

// Whether it turns codes into floats. A table does that together with a function of them.
bool dequantizes(const NodeInfo& node);

// For each node, the nodes that read it.
std::vector<std::vector<int>> readers_of(const GraphInfo& graph);

// The node that holds a layer's result after its bias, activation and conversions. Two files may have those
// inside the layer, behind it or in pieces, and still agree here.
int after_activation(const GraphInfo& graph, const std::vector<std::vector<int>>& readers, int layer);

enum class Role {
  data,      // An input, a constant or a state, or work on indices.
  integer,   // Work on codes, or the bias of a layer that does that.
  real,      // Float work where float is to be expected.
  island,    // Float work between codes, or a float layer in a model that has integer ones.
  crossing,  // A quantize or dequantize in the middle of the model.
  boundary,  // A quantize of an input, or a dequantize of an output.
};

const char* name_of(Role role);
std::vector<Role> roles_of(const GraphInfo& graph);

}  // namespace sprat::measure
