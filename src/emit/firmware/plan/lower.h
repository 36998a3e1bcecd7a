#pragma once

#include "emit/firmware/plan/task.h"

namespace sprat::firmware {

// A task for each node that computes something, in the order of execution. Afterwards no output is a constant
// or a state, and each state's `after`, if it has one, is a copy that comes last and may overwrite `before`.
// Fails, listing them all, if there are nodes that no kernel takes.
std::vector<Task> lower(Graph& graph, Core core);

}  // namespace sprat::firmware
