#include "import/lower/run_time_quant.h"

#include "import/lower/compose.h"

namespace sprat::lower {
namespace {

constexpr Quant whole_steps = {1, 0};

Value float_scalar(Value parameter) { return ops::reshape(ops::cast(parameter, DType::float32), {}); }

}  // namespace

RunTimeQuant covering_quant(Value x) {
  const auto extreme = [&](Reduce kind, const Bounds& bounds) {
    if (x.is_empty()) return x.graph().scalar(0.0F);
    return ops::clamp(ops::reshape(ops::reduce(kind, flattened(x), 0, 1), {}), bounds);
  };
  const Value lowest = extreme(Reduce::min, {.max = 0});
  const Value span = extreme(Reduce::max, {.min = 0}) - lowest;
  const Value scale = ops::where(ops::binary(Binary::equal, span, 0), number_like(span, 1), span / 255);
  const Value zero_point = ops::quantize(ops::unary(Unary::neg, lowest) / scale, DType::uint8, whole_steps);
  return {scale, ops::retag(zero_point, {})};
}

Value to_codes(Value x, const RunTimeQuant& quant, DType dtype, QuantizeAttrs attrs) {
  const Value steps = ops::unary(Unary::round, x / float_scalar(quant.scale));
  attrs.scaling = Scaling::reciprocal;
  return ops::quantize(quant.zero_point ? steps + float_scalar(quant.zero_point) : steps, dtype, whole_steps,
                       attrs);
}

Value from_codes(Value codes, const RunTimeQuant& quant) {
  const Value steps = ops::dequantize(ops::retag(codes, whole_steps));
  return (quant.zero_point ? steps - float_scalar(quant.zero_point) : steps) * float_scalar(quant.scale);
}

Value round_dynamically(Value x, float least_scale) {
  x = ops::cast(x, DType::float32);
  RunTimeQuant quant = covering_quant(x);
  if (least_scale > 0) quant.scale = ops::clamp(quant.scale, {.min = least_scale});
  return from_codes(to_codes(x, quant, DType::uint8), quant);
}

}  // namespace sprat::lower
