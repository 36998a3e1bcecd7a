// Arithmetic on float32 with numbers for each channel, which is the last axis. Only the host's passes make
// these nodes, from the elementary operators that they stand for.
#pragma once

#include "ops/reduce.h"

namespace sprat::ops {

extern const Op variance_op;  // ReduceAttrs.
extern const Op channel_affine_op;
extern const Op snake_op;

// The mean of (x - centre)^2 over the axes from `first` up to the last, which is left. `centre` has the
// result's shape.
Value variance(Value x, Value centre, int64_t first);
// (x - centre) * scale + shift. The three have the shape of such a variance.
Value channel_affine(Value x, Value centre, Value scale, Value shift);
// x + gain * sin(frequency * x)^2. Both are [C].
Value snake(Value x, Value frequency, Value gain);

}  // namespace sprat::ops
