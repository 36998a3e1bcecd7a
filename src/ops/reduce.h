// Operators that work along an axis. Axes are never negative: importers resolve them.
#pragma once

#include "graph/graph.h"

namespace sprat {

// `argmin` and `argmax` give the int64 position of the first extreme, and the others keep the dtype. NaN is
// the extreme of both kinds. For booleans, `max` is "any" and `min` is "all".
enum class Reduce : int64_t { sum, mean, prod, min, max, argmin, argmax };

// The axes from `first` up to, not including, `last`. So the operand is [outer, n, inner].
struct ReduceAttrs {
  Reduce kind = Reduce::sum;
  int64_t first = 0;
  int64_t last = 0;
};

struct AxisAttrs {
  int64_t axis = 0;
};

// The node works along the last axis.
struct ArgsortAttrs {
  int64_t descending = 0;
};

// XNNPACK's mean of `count` codes: clamp(round_half_even(float(sum of the codes) * scale + offset)), with the
// product rounded to float before the addition. This is for int8. So that uint8 gives the same real values,
// take 128 from each code first and add it to the rounded result.
struct MeanParams {
  float scale;
  float offset;
};
MeanParams quantized_mean_params(const TensorType& input, const Quant& result, int64_t count);

namespace ops {

extern const Op reduce_op;
extern const Op cumsum_op;   // AxisAttrs.
extern const Op argsort_op;  // ArgsortAttrs.

// Reduced axes stay, with size 1. `min` and `max` of codes keep their Quant.
Value reduce(Reduce kind, Value x, int64_t first, int64_t last);
// Any set of axes, in any order. None changes nothing. A position counts through the reduced axes.
Value reduce_axes(Reduce kind, Value x, const Shape& axes, bool keep_axes);
// A `reduce_op` node from 8-bit codes to codes of the same dtype.
Value quantized_mean(Value x, int64_t first, int64_t last, const Quant& result);

Value cumsum(Value x, int64_t axis);
// The int64 positions of the first `count` elements in sorted order. Stable; NaN is the largest value.
// `gather_elements` then gives the values.
Value argsort(Value x, int64_t axis, Dim count, bool descending);

}  // namespace ops
}  // namespace sprat
