// Graphs and plans in the words of the public API.
#pragma once

#include "plan/plan.h"

namespace sprat {

GraphInfo describe_graph(Graph& graph);

// One for each output. Best asked of a graph as imported, since the passes fold functions into layers.
std::vector<OutputScores> describe_scores(Graph& graph);

// Fills in everything but `imported`.
PlanInfo describe_plan(Graph& optimized, const Plan& plan, const Target& target);

}  // namespace sprat
