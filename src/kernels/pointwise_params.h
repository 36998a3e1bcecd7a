// Parameters of the elementwise kernels for what is rarer than activations and plain arithmetic.
#pragma once

#include "kernels/movement_params.h"
#include "kernels/params.h"

namespace sprat {

enum class Function : int32_t { reciprocal, sqrt, rsqrt, log, log1p, erf, elu, floor, ceil, round, sin, cos };

struct FunctionParams {
  Extent extent;
  Function kind;
  float alpha;
  float beta;
};

// Those from `equal` on give booleans. `where` takes booleans as its third operand.
enum class Combination : int32_t {
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  pow,
  where,
  equal,
  not_equal,
  less,
  less_equal
};

// Floats that may all be broadcast. Axes are the result's, merged where possible and the innermost first.
// Strides count elements, and along the innermost axis are 0 or 1.
struct CombineParams {
  static constexpr int max_axes = 8;
  static constexpr int max_operands = 3;
  RowSize row;
  Combination kind;
  OutputRange range;
  int32_t sizes[max_axes];
  int32_t strides[max_axes][max_operands];
};

}  // namespace sprat
