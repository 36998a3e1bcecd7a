// Cross-layer equalization. One scale serves all of a tensor's channels, so the narrow ones get few codes.
// Where layers or norms feed only other layers, they can make those channels larger, and the others can undo
// that in their weights.
#pragma once

#include <map>

#include "quantize/channel_groups.h"
#include "quantize/ranges.h"

namespace sprat::quantizer {

struct Channels {
  std::map<size_t, ChannelStatistics> of_sites;
  std::map<size_t, ChannelStatistics> of_inputs;  // By layer.
};

struct ScaledGroup {
  ScaledSites sites;
  std::vector<float> factors;  // None is below 1, and the peak of no tensor with bounds grows.
};
using Equalization = std::vector<ScaledGroup>;

struct EqualizedGroup {
  Equalization parts = {};  // None unless the estimated error falls clearly.
  // How far it falls: the mean over the readers' outputs of their error from rounding, over their signal.
  double gain = 0;
};

EqualizedGroup choose_equalization(const Network& network, const ChannelGroup& group,
                                   const Channels& channels);

// Changes only constants, so the network stays valid.
void equalize(const Network& network, const Equalization& equalization);

}  // namespace sprat::quantizer
