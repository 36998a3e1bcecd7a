// Cross-layer equalization. One scale serves all of a tensor's channels, so the narrow ones get few codes.
// Where a layer or a norm feeds only other layers, it can make those channels larger, and they can undo that
// in their weights.
#pragma once

#include <map>

#include "quantize/network.h"
#include "quantize/ranges.h"

namespace sprat::quantizer {

// By the site that gives them, a factor for each channel. None is below 1, and no tensor's peak grows.
using Equalization = std::map<size_t, std::vector<float>>;

// Only where the estimated rounding error falls. `inputs` are the statistics of each layer's input, by site.
Equalization choose_equalization(const Network& network, const std::map<size_t, ChannelStatistics>& inputs);

// Changes only constants, so the network stays valid.
void equalize(const Network& network, const Equalization& equalization);

}  // namespace sprat::quantizer
