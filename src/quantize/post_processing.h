// A model's post-processing is all that follows a size from data, as after a threshold or a suppression. It
// stays float. Its results cannot be compared element by element, so the quantizer works on the network
// before it, whose outputs are the float tensors that post-processing reads.
#pragma once

#include "graph/graph.h"

namespace sprat::quantizer {

// Whether each node, by id, belongs to it.
std::vector<bool> post_processing_of(Graph& graph);

// Builds the network before it in `part`, which holds only the same inputs. Those of `whole` must be fixed.
// The float nodes of both are scheduled in the same order. `whole` is of no use afterwards.
void copy_without_post_processing(Graph& whole, Graph& part);

}  // namespace sprat::quantizer
