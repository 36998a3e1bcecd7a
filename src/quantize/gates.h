// Lets equalization through hard-swish and SiLU.
//
// Both are x * gate(x), which no factor commutes with: a quiet channel lives on the bend and a loud one on
// the straight part. So one scale must serve channels that lie a hundred times apart, and a depthwise layer
// then lifts the quiet ones, with their few codes, to the level of the others. Written as that product, with
// a 1x1 depthwise layer at the head of the gate, x may have any factors: that layer undoes them for the gate
// alone.
#pragma once

#include <set>

#include "quantize/network.h"

namespace sprat::quantizer {

// Makes each hard sigmoid part of the layer before it, which can then enlarge the channels that it hardly
// opens.
void fold_hard_sigmoids(Graph& graph);

// Whether it is a hard-swish or a SiLU that is all that reads a convolution.
bool can_split(const Network& network, Value node);
// Throws emit::VariesWithSize unless these sites can be.
void split_gates(Graph& graph, const std::set<size_t>& sites);

// Whether a value lies between 0 and 1 because it weighs another.
bool is_gate(Value value);
// If a layer is the head of a gate on its own input, the level below which its result shuts that.
std::optional<float> shutting_level(const Network& network, Value layer);

}  // namespace sprat::quantizer
