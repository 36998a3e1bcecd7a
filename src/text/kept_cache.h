// Turns a cache that a model takes and gives into state of the session.
//
// Such a model joins the past and the new positions, so each token copies the whole cache, and the caller
// hands it back. Here each tensor is a buffer with a row for each position. The past is its first rows, and
// the join becomes a write of the new rows. The planner does both in place (plan/storage.cpp).
#pragma once

#include "graph/graph.h"

namespace sprat::text {

struct CacheTensor {
  size_t input;
  size_t output;
  DType dtype;
  Shape shape;                   // For one position.
  std::optional<int> axis = {};  // Of the positions. A convolution's state has none, and starts as zeros.
};

// The numbers are those of the model's own inputs and outputs.
struct KeptCache {
  std::vector<CacheTensor> tensors = {};  // In the order of their inputs.
  size_t tokens = 0;
  size_t logits = 0;
  int64_t positions = 0;  // The most.
};

// The new method takes the other inputs, and then one of shape [past positions, 0]. It gives the logits
// alone: if there is a cache, only for a single token, and otherwise an empty tensor.
Tracer with_kept_cache(Tracer model, KeptCache cache);

}  // namespace sprat::text
