// ONNX has no atan2, so PyTorch exports it, and a complex number's angle, as
//   where(x < 0, where(y > 0, atan(y / x) + pi, atan(y / x) - pi), atan(y / x)).
// That gives -pi where y is 0, and NaN where both are. A spectrum has such exact zeros, and the network was
// trained on pi and 0. So this pass restores atan2. It comes first, so that no layout can hide the pattern.
#include <cmath>
#include <numbers>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// Half precision comes with casts between its operators.
Value bare(Value value) {
  while (value.is(ops::cast_op) && is_float(value.dtype()) && is_float(value.input(0).dtype()))
    value = value.input(0);
  return value;
}

Value without_leading_axes(Value value) {
  const Value x = under_reshape(value);
  const bool widens =
      x.rank() < value.rank() && broadcast_shapes(x.dims(), filled_shape(value.rank(), 1)) == value.dims();
  return widens ? x : value;
}

// An operand of lower rank comes with a view, which may have merged with one of its own.
bool is_same(Value a, Value b) {
  const Dims ones = filled_shape(std::max(a.rank(), b.rank()), 1);
  return bare(under_reshape(bare(a))) == bare(under_reshape(bare(b))) &&
         broadcast_shapes(a.dims(), ones) == broadcast_shapes(b.dims(), ones);
}

bool compares_with_zero(Value condition, Binary kind, Value x) {
  const Value test = without_leading_axes(condition);
  return is_binary(test, kind) && scalar_of(test.input(1)) == 0.0 && is_same(test.input(0), x);
}

bool is_half_turn_from(Value value, Binary kind, Value angle) {
  if (!is_binary(value, kind) || bare(value.input(0)) != angle) return false;
  constexpr double in_half_precision = 3.140625;
  const double term = scalar_of(value.input(1)).value_or(0);
  return std::fabs(term - std::numbers::pi) < 1e-6 || term == in_half_precision;
}

Value find_angle(Value node) {
  if (!node.is(ops::where_op)) return {};
  const Value angle = bare(node.input(2));
  const Value left = bare(node.input(1));
  if (!is_unary(angle, Unary::atan) || !left.is(ops::where_op)) return {};
  const Value slope = bare(angle.input(0));
  if (!is_binary(slope, Binary::divide) || slope.dims() != node.dims()) return {};
  const Value y = slope.input(0);
  const Value x = slope.input(1);
  const bool matches = compares_with_zero(node.input(0), Binary::less, x) &&
                       compares_with_zero(left.input(0), Binary::greater, y) &&
                       is_half_turn_from(bare(left.input(1)), Binary::add, angle) &&
                       is_half_turn_from(bare(left.input(2)), Binary::subtract, angle);
  return matches ? ops::cast(ops::binary(Binary::atan2, y, x), node.dtype()) : Value();
}

}  // namespace

bool recognise_angles(Graph& graph) { return rewrite(graph, find_angle); }

}  // namespace sprat::passes
