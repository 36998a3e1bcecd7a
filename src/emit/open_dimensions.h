// Chooses which axes of a method's inputs are symbols, traces it with those, and writes the graph.
#pragma once

#include <functional>

#include "emit/file_writer.h"
#include "emit/tracing.h"

namespace sprat::emit {

inline constexpr const char* one_range_warning =
    "ONNX quantizes dynamically with one range for a whole tensor, where the model has one for each row, so "
    "results differ by that rounding";

// Thrown by a GraphChange that does not fit the graph while so many of its dimensions are open.
struct VariesWithSize {};

// What is done to an optimized graph before it is written.
using GraphChange = std::function<void(Graph&)>;

// For `write_model`.
ModelFile write_with_open_dimensions(const Model& model, const MethodInfo& method, const InputSizes& example,
                                     const WriteOptions& options, const GraphChange& change);

// The axes that tracing leaves open, with sizes to trace them at.
InputSizes open_sizes(const Model& model, const MethodInfo& method, const InputSizes& example);

// What makes a trace of these fixed sizes keep the loops that one with open dimensions keeps.
std::vector<bool> counts_that_vary(const Model& model, const MethodInfo& method,
                                   const std::vector<TensorType>& example);

// `given`, checked; or if it is empty the model's default shapes, with likely sizes where those are open.
std::vector<Shape> example_shapes(const MethodInfo& method, const std::vector<Shape>& given);

}  // namespace sprat::emit
