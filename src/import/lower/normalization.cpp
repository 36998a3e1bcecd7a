#include "import/lower/normalization.h"

#include "import/lower/compose.h"

namespace sprat::lower {
namespace {

Value parameter(Value given, Value like) { return given ? ops::cast(flattened(given), like.dtype()) : given; }

}  // namespace

Value affine(Value x, Value scale, Value shift) {
  if (scale) x = x * along_axis(scale, 1, x.rank());
  return shift ? x + along_axis(shift, 1, x.rank()) : x;
}

Value in_groups(Value x, int64_t groups) {
  require(x.rank() >= 2 && groups > 0 && x.dims()[1] % groups == 0, "shape {} does not divide into {} groups",
          x.dims(), groups);
  return ops::reshape(as_real(x), {x.dims()[0], groups, x.dims().product(1, x.rank()) / groups});
}

Value group_norm(Value x, int64_t groups, Value scale, Value shift, double epsilon) {
  const Value rows = in_groups(x, groups);
  const Value normal = ops::reshape(ops::layer_norm(rows, {}, {}, {.epsilon = epsilon}), x.dims());
  scale = parameter(scale, rows);
  return ops::narrow(affine(normal, scale, parameter(shift, rows)), x.dtype());
}

Value batch_norm(Value x, const BatchNorm& norm) {
  const Value reals = as_real(x);
  const Value mean = ops::cast(norm.mean, reals.dtype());
  const Value inverse = ops::unary(Unary::rsqrt, ops::cast(norm.variance, reals.dtype()) + norm.epsilon);
  const Value scale = norm.scale ? inverse * parameter(norm.scale, reals) : inverse;
  const Value shift = norm.shift ? parameter(norm.shift, reals) - mean * scale : 0 - mean * scale;
  return ops::narrow(affine(reals, scale, shift), x.dtype());
}

}  // namespace sprat::lower
