#pragma once

#include "quantize/calibration.h"
#include "quantize/choice.h"
#include "quantize/judge.h"

namespace sprat::quantizer {

// Looks at a few samples for the gates that equalization gains enough by splitting, and returns their sites.
std::set<size_t> gates_to_split(Workbench& bench, const Network& network, const Choice& choice);

// For a fixed scheme, this goes through the samples twice: for each channel's size, and then, equalized, for
// ranges and for rounding the weights. `choice` has every layer that may be quantized. An output that must
// not be int8 is taken out of it, as is a layer that has no range because no sample runs its body.
Calibration calibrate(Workbench& bench, Judge& judge, Choice& choice, std::vector<std::string>& warnings);

}  // namespace sprat::quantizer
