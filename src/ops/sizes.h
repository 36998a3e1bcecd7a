// Tensors that hold sizes, such as the result of ONNX's `Shape`. Where the sizes are fixed, these are plain
// constants.
#pragma once

#include "graph/graph.h"

namespace sprat::ops {

extern const Op sizes_op;  // Its attributes are its elements.

// An int64 tensor of these elements, of which at most `most_sizes` may be given if any is open.
Value sizes(Graph& graph, const Shape& shape, std::span<const Dim> elements);
// An int64 scalar.
Value size(Graph& graph, Dim size);

// Works out a small tensor that comes from sizes, where that keeps them open. So the fixed size that is cut
// from an open shape becomes a constant. Returns any other value as it is.
Value fold_sizes(Value value);
// The elements of a list of integers that decides a shape. Unlike `Graph::read`, it keeps them open.
std::vector<Dim> read_sizes(Value value);

}  // namespace sprat::ops
