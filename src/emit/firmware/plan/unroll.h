#pragma once

#include "graph/graph.h"

namespace sprat::firmware {

// Firmware has no recurrent kernel, and its lengths are fixed. So each step becomes layers of its own. This
// comes before the passes, which then treat those like any others.
void unroll_recurrent_layers(Graph& graph);

}  // namespace sprat::firmware
