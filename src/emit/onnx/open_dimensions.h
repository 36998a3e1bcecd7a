// Chooses which axes of a method's inputs are symbols, traces it with those, and writes the graph.
#pragma once

#include <functional>

#include "emit/onnx/tracing.h"
#include "sprat/convert.h"

namespace sprat::emit {

inline constexpr const char* one_range_warning =
    "ONNX quantizes dynamically with one range for a whole tensor, where the model has one for each row, so "
    "results differ by that rounding";

// Thrown by a GraphChange that does not fit the graph while so many of its dimensions are open.
struct VariesWithSize {};

// What is done to an optimized graph before it is written.
using GraphChange = std::function<void(Graph&)>;

// The file takes `example`. With `keep_open`, each dimension that the method leaves open stays so, unless
// tracing pins it: then it is fixed, with a warning. `example` has no open axes.
OnnxFile write_onnx(const Model& model, const MethodInfo& method, const InputSizes& example, bool keep_open,
                    const GraphChange& change = {});

// What makes a trace of these fixed sizes keep the loops that one with open dimensions keeps.
std::vector<bool> counts_that_vary(const Model& model, const MethodInfo& method,
                                   const std::vector<TensorType>& example);

// `given`, checked; or if it is empty the model's default shapes, with likely sizes where those are open.
std::vector<Shape> example_shapes(const MethodInfo& method, const std::vector<Shape>& given);

}  // namespace sprat::emit
