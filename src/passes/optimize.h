#pragma once

#include "graph/graph.h"

namespace sprat {

struct PassOptions {
  // The type of 8-bit activations that the target's kernels take. Integer results do not depend on it.
  DType activation_codes = DType::uint8;
};

// Runs every pass. The graph's inputs, outputs and states keep their dtypes and shapes.
void optimize(Graph& graph, const PassOptions& options);

}  // namespace sprat
