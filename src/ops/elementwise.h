// Arithmetic on plain numbers, element by element. Operands share one dtype: importers promote with `cast`.
// A Quant on an operand is ignored, and results have none. Each float result is rounded once; integers wrap.
#pragma once

#include "ops/scalar.h"
#include "ops/window.h"

namespace sprat {

enum class Unary : int64_t {
  // Any dtype.
  clamp,  // min(max(x, alpha), beta).
  abs,
  neg,
  sign,
  square,
  ceil,
  floor,
  round,  // Half to even.
  trunc,
  // Any dtype, giving booleans.
  is_nan,
  is_inf,
  logical_not,
  // Integers and booleans.
  bitwise_not,
  // Floats.
  sigmoid,
  tanh,
  silu,
  hardswish,    // x * clamp(x + 3, 0, 6) / 6.
  hardsigmoid,  // clamp(x + 3, 0, 6) / 6.
  gelu,
  gelu_tanh,
  leaky_relu,  // x > 0 ? x : alpha * x.
  elu,         // x > 0 ? x : alpha * (exp(beta * x) - 1).
  reciprocal,
  sqrt,
  rsqrt,
  exp,
  expm1,
  log,
  log2,
  log10,
  log1p,
  erf,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
};

enum class Binary : int64_t {
  add,  // For booleans, "or".
  subtract,
  multiply,
  divide,  // Integers round towards zero. Dividing one by zero fails the run, here and in the next four.
  trunc_divide,
  floor_divide,
  fmod,       // Has the sign of the dividend.
  remainder,  // Has the sign of the divisor.
  minimum,    // NaN wins, here and in `maximum`.
  maximum,
  pow,
  prelu,  // a > 0 ? a : a * b.
  atan2,  // Floats.
  // Integers and booleans. For booleans the first three are the logical operators.
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  shift_left,
  shift_right,
  // These give booleans.
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
};

const char* name_of(Unary kind);
const char* name_of(Binary kind);

// Whether the reference gives the same bits on every platform, because it leaves no rounding to libm.
bool is_reproducible(Unary kind);
bool is_reproducible(Binary kind);

struct UnaryAttrs {
  Unary kind = Unary::clamp;
  Real alpha = 0;
  Real beta = 0;
};

struct BinaryAttrs {
  Binary kind = Binary::add;
  Bounds bounds = {};
};

struct CastAttrs {
  int64_t may_skip_rounding = 0;
};

namespace ops {

extern const Op unary_op;
extern const Op binary_op;
extern const Op where_op;
extern const Op cast_op;

Value unary(Unary kind, Value x, double alpha = 0, double beta = 0);
Value clamp(Value x, const Bounds& bounds);

// These two broadcast as NumPy does. The node's operands all have the result's rank.
Value binary(Binary kind, Value a, Value b, const Bounds& bounds = {});
Value where(Value condition, Value if_true, Value if_false);
// With a constant of a's dtype.
Value binary(Binary kind, Value a, Scalar b);

// As PyTorch's `Tensor.to`: integers wrap, and floats round towards zero (through int64, saturating, with NaN
// as 0). uint4 may be the source or the target.
Value cast(Value x, DType dtype);
// A cast of a result that was computed in a wider type than the model asks for. Whoever widens it again may
// take it unrounded.
Value narrow(Value x, DType dtype);

}  // namespace ops
}  // namespace sprat
