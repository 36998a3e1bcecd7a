#pragma once

#include "import/onnx/node_view.h"
#include "ops/control.h"

namespace sprat::onnx {

// A sequence's tensors as rows (ops/control.h). What a loop has appended is one item, a list that holds its
// rows. Only `ConcatFromSequence` meets those.
Value rows_of(Graph& graph, const Item::List& sequence, const ops::Joint& joint);

}  // namespace sprat::onnx
