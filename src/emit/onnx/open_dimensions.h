// A graph has no open dimensions, so those of a model are found again by tracing it at several sizes.
#pragma once

#include "emit/onnx/traces.h"
#include "sprat/convert.h"

namespace sprat::emit {

inline constexpr const char* one_range_warning =
    "ONNX quantizes dynamically with one range for a whole tensor, where the model has one for each row, so "
    "results differ by that rounding";

// The graph to write for these input shapes. It throws Failure for shapes that the model does not take.
using GraphSource = std::function<std::unique_ptr<Graph>(const std::vector<Shape>&)>;

// Writes the graph for `example`. With `keep_open`, each dimension that the method leaves open stays so if
// one ONNX graph fits every size that is tried, and is otherwise fixed, with a warning.
OnnxFile write_onnx(const MethodInfo& method, const std::vector<Shape>& example, bool keep_open,
                    const GraphSource& source);

// `given`, checked; or if it is empty the model's default shapes, with likely sizes where those are open.
std::vector<Shape> example_shapes(const MethodInfo& method, const std::vector<Shape>& given);

// Traces a method into a graph that holds only its inputs, and runs the first half of the passes. Fails for a
// method that ONNX cannot hold.
void trace_to_write(const Model& model, const MethodInfo& method, Graph& graph);

}  // namespace sprat::emit
