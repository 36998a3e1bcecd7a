// Finds the tensors that can have a factor for each channel without a change to the model's outputs.
#pragma once

#include "quantize/network.h"

namespace sprat::quantizer {

// Tensors whose channels must have the same factors, such as those of a chain of residual sums. All are
// sites.
struct ScaledSites {
  std::vector<size_t> sources = {};  // The layers and norms that give them, and so can apply the factors.
  std::vector<size_t> members = {};  // With the sources.
  std::vector<size_t> readers = {};  // The layers that they end in, which can undo the factors.
};

struct ChannelGroup : ScaledSites {
  std::vector<size_t> gates;  // The members that must be split for it (gates.h).
  // A squeeze-and-excite block shuts the loud channels most, so one set of factors cannot suit the tensors on
  // both sides of it. If a layer gives its gate, that and the product can have further factors.
  std::optional<ScaledSites> excited;
};

std::vector<ChannelGroup> channel_groups(const Network& network, bool may_split_gates);

}  // namespace sprat::quantizer
