// The special cases of `strided` that other formats have operators for.
#pragma once

#include "ops/ops.h"

namespace sprat::emit {

struct Cut {
  Dims starts;
  Shape steps;
};

// A slice, or a `strided` that only takes evenly spaced positions along each axis.
std::optional<Cut> cut_of(Value node);

// The node's shape, with 1 for each axis along which it stands still.
Dims without_repeats(Value strided);
// That shape, if the node is its whole operand seen so and broadcast.
std::optional<Dims> repeated_shape(Value strided);

}  // namespace sprat::emit
