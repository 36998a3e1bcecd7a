// Rewrites a graph until each node is one that a .pte or a .tflite has an operator for. So their writers only
// spell nodes out, and each composition is written once for both.
//
// The result is for writing, and can no longer be run or optimized, because of these forms:
//   - Any node whose result has a Quant computes on the real values of its operands. A `quantize` of codes
//     converts them.
//   - A conv or linear node with four operands has int8 weights and a scale for each output. On codes its
//     bias counts the products' steps, in int32, or in int64 for 16-bit codes. On floats it is float32.
//   - The inputs and outputs may have a Quant.
#pragma once

#include <functional>

#include "emit/file_writer.h"
#include "emit/valuation.h"
#include "passes/rewrite.h"

namespace sprat::emit {

struct Dialect {
  // Whether the format has an operator for the node, with its dtypes, ranks and bounds.
  bool (*has_operator)(Value node);
  int usual_rank;  // Beyond this, axes are merged wherever they can be.
};

// Returns a file with all but its bytes. `shape_of` gives the shape that the format declares for a tensor.
// Fails, naming the layer, for a node that the format cannot hold.
ModelFile legalize(const WriteJob& job, const Dialect& dialect,
                   const std::function<Shape(const Dims&)>& shape_of);

// Fails for a branch, a loop, or a size that comes from data.
void refuse_decisions(const Graph& graph, Format format);

// The fused activation of a layer, a pool or a binary node. Any other has none.
Bounds bounds_of(Value node);

inline bool is_fixed(Dim size) { return !size.settled().is_open(); }
inline bool is_fixed(const Dims& dims) {
  return std::ranges::all_of(dims, [](Dim size) { return is_fixed(size); });
}

// Whether a node is a convolution with one input channel in each of several groups.
inline bool is_depthwise(Value conv) {
  return conv.attrs<ConvAttrs>().groups > 1 && conv.input(1).dims()[3] == 1;
}

// Whether a pool or a convolution has TensorFlow's SAME or VALID padding. If both fit, it is `valid`.
enum class PaddingRule { other, same, valid };
PaddingRule padding_rule(Value node, const Window& rows, const Window& columns);

}  // namespace sprat::emit
