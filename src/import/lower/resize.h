// Resizing with a filter, for the rules that the `resize` primitive does not have.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace sprat::lower {

// A triangle, or Keys' cubic.
struct Filter {
  bool cubic = false;
  double cubic_a = -0.75;
  double stretch = 1;          // For antialiasing: how many times wider it is.
  bool drops_outside = false;  // Otherwise what lies beyond an edge is the edge.
};

// Each output along the axis is the weighted mean of the floats under the filter, whose centre is at input
// position `centre_of(output)`. The other axes stay open.
Value filter_along(Value x, int64_t axis, int64_t outputs, const Filter& filter,
                   const std::function<double(int64_t)>& centre_of);

}  // namespace sprat::lower
