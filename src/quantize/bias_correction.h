// Takes the mean error of each int8 layer out of its bias.
//
// Rounding errs to one side where a channel's values crowd around one code, and clipping always does. Such an
// error is the same at every pixel, so no later layer averages it away as it does noise.
//
// The float model and a rounded twin run side by side. Each layer of the twin is shifted to the float one's
// mean as it runs, so that the next shows only its own error, and one pass finds them all.
#pragma once

#include "quantize/recipe.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

// None for a graph with branches or loops, which a twin cannot follow.
BiasErrors measure_bias_errors(Workbench& bench, const Network& network, const Calibration& calibration,
                               const Choice& choice, const SampleSet& samples);

}  // namespace sprat::quantizer
