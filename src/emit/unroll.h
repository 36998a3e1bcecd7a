#pragma once

#include "graph/graph.h"

namespace sprat::emit {

// For a target without a recurrent kernel: each step becomes layers of its own, which pins the length. The
// passes should follow, and then treat those like any others.
void unroll_recurrent_layers(Graph& graph);

}  // namespace sprat::emit
