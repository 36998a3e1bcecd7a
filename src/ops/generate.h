// Tensors made from nothing. They are constants, computed only when needed.
#pragma once

#include "graph/graph.h"

namespace sprat {

struct IotaAttrs {
  Real start = 0;
  Real step = 1;
};

enum class Distribution : int64_t { uniform, normal };

struct RandomAttrs {
  Distribution distribution = Distribution::uniform;
  int64_t stream = 0;
};

namespace ops {

extern const Op iota_op;
extern const Op random_op;

// Every element is `value`, converted as `cast` does. The type may have a Quant; `value` is then the code.
Value full(Graph& graph, const TensorType& type, double value);
// [count] elements: start + i * step.
Value iota(Graph& graph, DType dtype, int64_t count, double start = 0, double step = 1);
// Floats, uniform in [0, 1) or standard normal. They are a function of `seed`, one int64, and of `stream`.
// For fresh numbers in each call, pass a state that counts the calls, and a stream for each node.
Value random(Value seed, DType dtype, const Shape& shape, const RandomAttrs& attrs);

}  // namespace ops
}  // namespace sprat
