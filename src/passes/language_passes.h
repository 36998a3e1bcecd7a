// The passes for language models. passes.h says what a pass is.
#pragma once

#include "graph/graph.h"

namespace sprat::passes {

bool recognise_attention(Graph& graph);
bool recognise_rotary(Graph& graph);
bool join_projections(Graph& graph);

}  // namespace sprat::passes
