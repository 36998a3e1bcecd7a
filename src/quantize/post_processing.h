// A model's post-processing is all that follows a size from data, as after a threshold or a suppression, or a
// last choice of the best boxes. It stays float. Its results cannot be compared element by element, so the
// quantizer works on the network before it, whose outputs are the float tensors that post-processing reads.
#pragma once

#include "graph/graph.h"

namespace sprat::quantizer {

// Branches and loops that come after its start belong to it as a whole. A size within an earlier one does not
// start it.
bool has_post_processing(Graph& graph);
// Whether each node, by id, belongs to it.
std::vector<bool> post_processing_of(Graph& graph);

// In the order in which `Graph::schedule` comes upon them.
std::vector<Value> post_processing_inputs(Graph& graph);
// Leaves the network before it. Its float nodes are scheduled in the same order as before.
void cut_post_processing(Graph& graph);

}  // namespace sprat::quantizer
