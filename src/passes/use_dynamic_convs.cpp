// ONNX's `ConvInteger` and `MatMulInteger` arrive as layers on codes less their zero points: in float32 where
// the model scales the sums at once, and otherwise in float64, which holds them exactly. Both become
// `dynamic_conv`, which then takes in an int32 bias and a cast. A linear layer whose weights have no zero
// point is left to `use_dynamic_layers` if it is in float32.
#include <algorithm>

#include "ops/dynamic_conv.h"
#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "passes/run_time_codes.h"

namespace sprat::passes {
namespace {

// Importers put no more layout operators between a layer and its codes.
constexpr int most_moves = 8;

bool is_layout(Value value) { return value.is(ops::transpose_op) || under_reshape(value) != value; }

// The layout operators that lead to `value`, applied to what `replace` makes of their operand. Or none.
template <class Replace>
Value with_source(Value value, const Replace& replace, int depth = 0) {
  if (!is_layout(value)) return replace(value);
  const Value source = depth < most_moves ? with_source(value.input(0), replace, depth + 1) : Value();
  return source ? rebuild(value, {source}, source.open_type().with_shape(value.dims())) : Value();
}

Value before_widening(Value value) {
  return with_source(value, [](Value wide) {
    return wide.is(ops::cast_op) && wide.input(0).dtype() == DType::float32 ? wide.input(0) : Value();
  });
}

// The zero point of these codes as a plain uint8, if it is of their own dtype.
Value as_unsigned_code(Value zero_point, DType codes) {
  zero_point = under_reshape(zero_point);
  if (!zero_point.is(ops::cast_op) || zero_point.input(0).dtype() != codes) return {};
  const Value code = ops::retag(zero_point.input(0), {});
  return codes == DType::int8 ? ops::flip_sign(code) : code;
}

// Fills in x and the zero point. `step` stays none for a step of 1.
bool find_input(Value reals, DynamicConv& layer, Value& step) {
  if (const std::optional<RunTimeCodes> coded = run_time_codes(reals)) {
    layer.x = ops::reshape(under_reshape(coded->steps).input(0), reals.dims());
    layer.zero_point = as_unsigned_code(coded->zero_point, layer.x.dtype());
    step = coded->step;
  }
  if (!layer.zero_point) return false;
  // With a Quant, flipped codes would keep their meaning.
  if (layer.x.dtype() == DType::int8) layer.x = ops::flip_sign(ops::retag(layer.x, {}));
  return true;
}

// The same for whole steps from a zero point that is constant.
bool find_fixed_input(Value reals, DynamicConv& layer) {
  const Value codes = with_source(reals, [](Value steps) {
    const bool whole =
        steps.is(ops::dequantize_op) && is_8_bit(steps.input(0).dtype()) && steps.input(0).quant().scale == 1;
    return whole ? steps.input(0) : Value();
  });
  if (!codes) return false;
  const bool is_signed = codes.dtype() == DType::int8;
  layer.x = is_signed ? ops::flip_sign(ops::retag(codes, {})) : ops::retag(codes, {});
  layer.zero_point =
      codes.graph().scalar(static_cast<uint8_t>(codes.quant().zero_point + (is_signed ? 128 : 0)));
  return true;
}

// Fills in the weights and the offsets. `coded_weights` spells int16 codes as the stored ones less zero
// points.
bool find_weights(Value codes, DynamicConv& layer) {
  layer.weights = codes;
  layer.offsets = codes.graph().scalar(int32_t{0});
  if (codes.dtype() == DType::int8) return true;
  layer.weights = with_source(codes, [&](Value centred) {
    if (!is_binary(centred, Binary::subtract) || !centred.input(0).is(ops::cast_op)) return Value();
    const Value stored = ops::retag(centred.input(0).input(0), {});
    const Value zeros = ops::cast(centred.input(1), DType::int32);
    if (!is_8_bit(stored.dtype()) || (zeros.elements() != 1 && zeros.elements() != codes.dims()[0]))
      return Value();
    const bool flips = stored.dtype() == DType::uint8;
    layer.offsets = ops::reshape(
        ops::unary(Unary::neg, ops::binary(Binary::subtract, zeros, flips ? 128 : 0)), {zeros.elements()});
    return flips ? ops::flip_sign(stored) : stored;
  });
  return bool{layer.weights};
}

std::optional<CodedWeights> summable(Value weights) {
  std::optional<CodedWeights> coded = weights ? coded_weights(weights) : std::nullopt;
  return coded && coded->scales.dims()[1] == 1 && sums_fit_32_bits(coded->codes) ? coded : std::nullopt;
}

Value from_float32(Value node) {
  DynamicConv layer;
  Value step;
  if (!find_input(node.input(0), layer, step)) return {};
  const std::optional<CodedWeights> weights = summable(node.input(1));
  if (!weights || (node.is(ops::linear_op) && weights->codes.dtype() == DType::int8) ||
      !find_weights(weights->codes, layer))
    return {};
  ConvAttrs attrs = node.attrs<ConvAttrs>();
  const Bounds bounds = std::exchange(attrs.bounds, {});
  node.graph().continue_layer(node);
  const Value sums = ops::dynamic_conv(layer, attrs, node.open_type());
  const Value scales = ops::reshape(weights->scales, {weights->scales.elements()});
  const Value y =
      ops::binary(Binary::multiply, sums, step ? ops::binary(Binary::multiply, scales, step) : scales);
  return scalar_of(node.input(2)) == 0.0 ? ops::clamp(y, bounds)
                                         : ops::binary(Binary::add, y, node.input(2), bounds);
}

Value from_float64(Value node, Value filters, const ConvAttrs& attrs) {
  const Value x = before_widening(node.input(0));
  DynamicConv layer;
  Value step;
  if (!x || !(find_input(x, layer, step) || find_fixed_input(x, layer)) || (step && scalar_of(step) != 1.0))
    return {};
  const std::optional<CodedWeights> weights = summable(before_widening(filters));
  const auto is_one = [](double scale) { return scale == 1; };
  if (!weights || !std::ranges::all_of(elements_of(weights->scales), is_one) ||
      !find_weights(weights->codes, layer))
    return {};
  node.graph().continue_layer(node);
  return ops::cast(ops::dynamic_conv(layer, attrs, {DType::int32, node.dims()}), DType::float64);
}

Value from_product(Value node) {
  const Value b = node.input(1);
  if (!b.is_constant() || b.dims().product(0, b.rank() - 2) != 1) return {};
  const Value matrix = ops::reshape(b, {b.dims()[b.rank() - 2], b.dims().back()});
  return from_float64(
      node, node.attrs<MatmulAttrs>().transposed_b != 0 ? matrix : ops::transpose(matrix, {1, 0}), {});
}

Value find_layer(Value node) {
  const bool multiplies = node.is(ops::matmul_op) && node.dtype() == DType::float64;
  if ((!multiplies && (!is_layer(node) || node->inputs.size() != 3)) || node.is_empty() ||
      node.input(0).is_empty())
    return {};
  if (multiplies) return from_product(node);
  const auto& attrs = node.attrs<ConvAttrs>();
  if (attrs.groups != 1) return {};
  if (node.dtype() == DType::float32) return from_float32(node);
  return attrs.bounds.unbounded() && scalar_of(node.input(2)) == 0.0
             ? from_float64(node, node.input(1), attrs)
             : Value();
}

Value absorb_reader(Value node) {
  const bool adds = is_binary(node, Binary::add);
  const size_t side = adds && !node.input(0).is(ops::dynamic_conv_op) ? 1 : 0;
  const Value sums = node.input(side);
  if (node.is(ops::cast_op) && node.dtype() == DType::int32 && sums.is(ops::cast_op) &&
      sums.dtype() == DType::float64 && sums.input(0).is(ops::dynamic_conv_op) &&
      sums.input(0).dtype() == DType::int32) {
    return sums.input(0);
  }
  if (!sums.is(ops::dynamic_conv_op) || sums.dtype() != DType::int32 || !has_one_reader(sums)) return {};
  if (node.is(ops::cast_op) && node.dtype() == DType::float32)
    return rebuild(sums, sums->inputs, node.open_type());
  const Value bias = adds ? node.input(1 - side) : Value();
  if (!bias || bias.elements() != bias.dims().back() || sums.dims() != node.dims()) return {};
  std::vector<Value> operands = sums->inputs;
  Value& own = operands[bias.is_constant() ? 2 : 5];
  const Value terms = ops::broadcast_to(ops::reshape(bias, {bias.elements()}), own.dims());
  own = scalar_of(own) == 0.0 ? terms : ops::binary(Binary::add, own, terms);
  return rebuild(sums, std::move(operands), sums.open_type());
}

}  // namespace

bool use_dynamic_convs(Graph& graph) {
  if (!rewrite(graph, find_layer)) return false;
  rewrite(graph, absorb_reader);
  return true;
}

}  // namespace sprat::passes
