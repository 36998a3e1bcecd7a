#pragma once

#include "graph/graph.h"

namespace sprat {

struct PassOptions {
  // The type of 8-bit activations that the target's kernels take. Integer results do not depend on it.
  DType activation_codes = DType::uint8;
  // Whether the target has kernels for attention, rotary embeddings, and float layers with int8 weights.
  bool language_kernels = true;
  // Whether its layer kernels can round in fixed point themselves.
  bool fixed_point_layers = false;
};

// The first half of `optimize`: it settles layouts, and finds functions, biases and bounds. What it leaves
// suits any target, and is what gets quantized or written as ONNX.
void optimize_floats(Graph& graph);

// Runs every pass. The graph's inputs, outputs and states keep their dtypes and shapes.
void optimize(Graph& graph, const PassOptions& options);

}  // namespace sprat
