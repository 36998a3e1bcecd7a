// What may be quantized, which is known before any sample is run.
#pragma once

#include <map>

#include "quantize/choice.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

// Why a site does not get the scheme.
using Reasons = std::map<size_t, std::string>;

// Fails if that is nothing, or if the options name a layer that the model lacks.
Choice every_useful_layer(const Workbench& bench, const Network& network, Reasons& reasons);

// Whether the weights that a choice stores as int8 in any case are most of the model's.
bool stores_most_weights(const Network& network, const Choice& choice);

}  // namespace sprat::quantizer
