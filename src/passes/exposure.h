// Where a float's last bits matter. Nearly every operator turns a tiny error into a tiny error. But a
// comparison, a rounding, a cast to integers, a divisor, a root or a logarithm tells an exact zero or whole
// number from one that is slightly off, so arithmetic that leads there must stay exact where the model's is.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace sprat::passes {

enum class Exposure {
  none,
  behind_layers,  // Every way to such an operator leads through a matrix product or a norm.
  direct,
};

// By node id. `order` is the graph's schedule.
std::vector<Exposure> exposures(const Graph& graph, std::span<const Value> order);

}  // namespace sprat::passes
