// Norms of [N, C, ...] tensors. A scale or a shift has a number for each channel, and may be none.
#pragma once

#include "graph/graph.h"

namespace sprat::lower {

Value affine(Value x, Value scale, Value shift);

// As real numbers of shape [N, groups, the rest].
Value in_groups(Value x, int64_t groups);
Value group_norm(Value x, int64_t groups, Value scale, Value shift, double epsilon);

struct BatchNorm {
  Value scale;
  Value shift;
  Value mean;
  Value variance;
  double epsilon;
};

// One multiplication and one addition by constants, which fold into a convolution before them.
Value batch_norm(Value x, const BatchNorm& norm);

}  // namespace sprat::lower
