#pragma once

#include "quantize/network.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

// Seeded inputs, for a dynamic model that comes with none. What ruins such a model is mostly a few channels
// that are huge for any input, and these show that.
SampleSource made_up_samples(const Workbench& bench, const Network& network);

}  // namespace sprat::quantizer
