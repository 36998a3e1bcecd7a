// Reading and writing at positions known only when running. Indices are int32 or int64. One that is out of
// range fails the run. Data has any dtype but uint4, and keeps its Quant.
#pragma once

#include "ops/elementwise.h"

namespace sprat {

struct IndexAttrs {
  int64_t axis = 0;
  int64_t wrap_negative = 0;  // Whether -1 means the last, or is out of range.
  int64_t accumulate = 0;     // Whether a scatter combines with what is there. Otherwise the last write wins.
  Binary reduction = Binary::add;  // How it combines: `add`, `multiply`, `minimum` or `maximum`.
};

namespace ops {

extern const Op gather_op;
extern const Op gather_elements_op;
extern const Op scatter_op;  // Operands: x, indices, updates.
extern const Op scatter_elements_op;

// Whole slices: the result's shape is x's, with the indices' shape in place of the axis.
Value gather(Value x, Value indices, const IndexAttrs& attrs);
// A copy of x with those slices written. `updates` has the shape that `gather` would give.
Value scatter(Value x, Value indices, Value updates, const IndexAttrs& attrs);

// PyTorch's `gather`: the result has the indices' shape, which is no larger than x's off the axis.
Value gather_elements(Value x, Value indices, const IndexAttrs& attrs);
// PyTorch's `scatter` and `scatter_add`. `updates` is at least as large as `indices` on every axis.
Value scatter_elements(Value x, Value indices, Value updates, const IndexAttrs& attrs);

}  // namespace ops
}  // namespace sprat
