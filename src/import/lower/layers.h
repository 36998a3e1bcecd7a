// Convolutions and matrix products, in the order of axes that PyTorch and ONNX share.
#pragma once

#include "graph/graph.h"
#include "ops/window.h"

namespace sprat::lower {

// A convolution's windows, outermost first, and what a transposed one adds at the end of each axis.
struct Geometry {
  std::vector<Window> windows;
  Shape extra;
  int64_t groups = 1;
  bool transposed = false;
};

// In PyTorch's order of axes, with a window for each of one to three spatial ones. `bias` may be none.
Value convolve(Value x, Value weights, Value bias, Geometry geometry);

// x by the transpose of `weights`, plus `bias`, which may be none.
Value apply_weights(Value x, Value weights, Value bias);

// NumPy's `matmul` and `einsum`.
Value matrix_product(Value a, Value b);
Value einstein_sum(std::string equation, const std::vector<Value>& operands);

}  // namespace sprat::lower
