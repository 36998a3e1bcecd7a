// Which of a tensor's values matter to what reads it, and how much.
#pragma once

#include "quantize/network.h"
#include "quantize/ranges.h"

namespace sprat::quantizer {

// Without the importance, for which the weights ahead must be read.
Relevance relevance_of(const Network& network, Value site);
// For each channel, how much the layers ahead magnify a squared error in it, as a share of the most. A
// depthwise layer and its batch norm lift quiet channels to the level of loud ones, so it often pays to clip
// those for the sake of these.
std::vector<float> importance_of(const Network& network, Value site);

}  // namespace sprat::quantizer
