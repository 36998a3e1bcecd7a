#pragma once

#include "quantize/judge.h"
#include "quantize/recipe.h"

namespace sprat::quantizer {

// Goes through the samples twice: for each channel's size, and then, equalized, for ranges and for rounding
// the weights. `choice` has every layer that may become int8. An output that must not is taken out of it, as
// is a layer in a body that no sample runs.
Calibration calibrate(Workbench& bench, Judge& judge, const SampleSet& samples, Choice& choice,
                      std::vector<std::string>& warnings);

// For dynamic quantization: the nearest codes, and nothing else.
Calibration round_without_samples(const Network& network, const Choice& choice);

}  // namespace sprat::quantizer
