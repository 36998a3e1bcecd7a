#pragma once

#include "measure/contender.h"

namespace sprat::measure {

// Fills in the comparison's accuracy and its layers' signal-to-noise, and adds the findings about them.
void assess_accuracy(const Contender& reference, const Contender& candidate, const Samples& samples,
                     const Progress& progress, Comparison& comparison);

}  // namespace sprat::measure
