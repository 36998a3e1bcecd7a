// litert-torch spells a layer norm in ten operators, with reshapes between them:
//   x * r + (0 - r * mean(x)), where r = rsqrt(mean((x - mean(x))^2) + epsilon).
#include "import/tflite/operators.h"

namespace sprat::tflite {
namespace {

// Each of these gives none for what does not match, and passes none on.
Value unshaped(Value x) {
  while (x && x.is(ops::view_op) && x.input(0).dtype() == x.dtype()) x = x.input(0);
  return x;
}

Value operand_of(Binary kind, Value x, size_t which) {
  x = unshaped(x);
  const bool matches = x && x.is(ops::binary_op) && x.attrs<BinaryAttrs>().kind == kind &&
                       x.attrs<BinaryAttrs>().bounds.unbounded();
  return matches ? x.input(which) : Value();
}

Value operand_of(Unary kind, Value x) {
  x = unshaped(x);
  return x && x.is(ops::unary_op) && x.attrs<UnaryAttrs>().kind == kind ? x.input(0) : Value();
}

Value averaged(Value x, Dim width) {
  x = unshaped(x);
  if (!x || !x.is(ops::reduce_op)) return {};
  const auto& attrs = x.attrs<ReduceAttrs>();
  const bool matches = attrs.kind == Reduce::mean && attrs.last == x.rank() &&
                       x.input(0).dims().product(attrs.first, attrs.last) == width;
  return matches ? unshaped(x.input(0)) : Value();
}

std::optional<float> number_in(Value x) {
  if (!x || !x.is_constant() || x.elements() != 1) return std::nullopt;
  return evaluate(x).aligned(sizeof(float)).as<float>()[0];
}

}  // namespace

Value as_layer_norm(Value sum) {
  const Value scaled = operand_of(Binary::add, sum, 0);
  const Value shift = operand_of(Binary::add, sum, 1);
  const Value x = operand_of(Binary::multiply, scaled, 0);
  const Value factor = operand_of(Binary::multiply, scaled, 1);
  const Value moved = operand_of(Binary::subtract, shift, 1);
  const Value mean = unshaped(operand_of(Binary::multiply, moved, 1));
  const Value spread = operand_of(Unary::rsqrt, factor);
  if (!x || !mean || !spread || x.dtype() != DType::float32 || x.rank() == 0) return {};

  const Dim width = x.dims().back();
  const Value centred = operand_of(Unary::square, averaged(operand_of(Binary::add, spread, 0), width));
  const Value centre = operand_of(Binary::subtract, centred, 1);
  const std::optional<float> epsilon = number_in(operand_of(Binary::add, spread, 1));
  if (!centre || !epsilon || number_in(operand_of(Binary::subtract, shift, 0)) != 0.0F ||
      operand_of(Binary::subtract, centred, 0) != x || unshaped(centre) != mean ||
      averaged(mean, width) != unshaped(x) ||
      unshaped(operand_of(Binary::multiply, moved, 0)) != unshaped(factor)) {
    return {};
  }
  const Dims rows = with_dim(x.dims(), x.rank() - 1, 1);
  if (scaled.dims() != x.dims() || centre.dims() != rows || factor.dims() != rows || shift.dims() != rows)
    return {};
  return ops::layer_norm(x, {}, {}, {.epsilon = *epsilon});
}

}  // namespace sprat::tflite
