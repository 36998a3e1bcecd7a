// Where a mask is true. The count comes first, since it is the size of the positions.
#pragma once

#include "graph/graph.h"

namespace sprat::ops {

extern const Op count_nonzero_op;
extern const Op nonzero_op;

// An int64 scalar. The mask is boolean, of any shape.
Value count_nonzero(Value mask);
// int64 [count]: the row-major positions of the first true elements, and then -1.
Value nonzero(Value mask, Dim count);

}  // namespace sprat::ops
