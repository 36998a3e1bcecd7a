// Takes the quantize off a graph's input, and the dequantize off its output. Each returns the codes'
// parameters, or changes nothing and returns none if the model does anything else with the floats.
#pragma once

#include "graph/graph.h"

namespace sprat::emit {

std::optional<Quantization> take_codes(Graph& graph, size_t input);
std::optional<Quantization> give_codes(Graph& graph, size_t output);

}  // namespace sprat::emit
