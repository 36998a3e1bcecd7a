// Softmax and normalization of floats along the last axis.
#pragma once

#include "graph/graph.h"

namespace sprat {

struct SoftmaxAttrs {
  int64_t log = 0;
  // A row of nothing but minus infinity gives zeros rather than NaN, as attention's masked rows do.
  int64_t zero_masked_rows = 0;
};

struct NormAttrs {
  Real epsilon = 0;
  int64_t rms = 0;  // The mean is taken as 0.
};

namespace ops {

extern const Op softmax_op;
extern const Op layer_norm_op;

// The node works along the last axis; another axis is moved there and back.
Value softmax(Value x, int64_t axis, const SoftmaxAttrs& attrs = {});
// (x - mean) / sqrt(variance + epsilon) * scale + shift. `scale` and `shift` are [C] of x's dtype, or none,
// which is stored as ones and zeros.
Value layer_norm(Value x, Value scale, Value shift, const NormAttrs& attrs);

}  // namespace ops
}  // namespace sprat
