// dequantize, float operator, quantize becomes the integer operator. It is built as ExecuTorch builds it for
// XNNPACK, down to the rounding of the bias, so a model gives the same bits with and without that delegate.
#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// The 8-bit codes that a float value stands for, or none.
Value codes_of(Value value) {
  if (value.is(ops::dequantize_op)) return is_8_bit(value.input(0).dtype()) ? value.input(0) : Value();
  if (!value.is_constant() || value.rank() == 0 || !is_dequantized(value)) return {};
  // No pass rewrites constants, so their layout operators still come after the dequantize.
  const Value codes = only_moves_elements(value) ? codes_of(value.input(0)) : Value();
  return codes ? rebuild(value, with_first(value, codes), codes.open_type().with_shape(value.dims()))
               : Value();
}

// None if a channel's bias would leave the products no room in 32 bits, or if rounding it would move the
// result by more than half a step.
Value quantized_bias(Value bias, float input_scale, const Layer& layer, float result_scale) {
  const Shape& weights = layer.weights.shape();
  const double room = INT32_MAX - static_cast<double>(weights.product(1, weights.rank())) * 255 *
                                      (layer.weights.dtype() == DType::int8 ? 128 : 255);
  const std::vector<double> reals = elements_of(bias);
  const std::vector<double> scales = elements_of(layer.scales);
  std::vector<int32_t> codes;
  for (size_t i = 0; i < reals.size(); ++i) {
    // The exporter holds one scale as a Python float, and several as a float32 tensor.
    const float inverse = scales.size() == 1 ? static_cast<float>(1 / (scales[0] * input_scale))
                                             : 1.0F / (static_cast<float>(scales[i]) * input_scale);
    const float code = std::rint(static_cast<float>(reals[i]) * inverse);
    if (!(std::fabs(code) <= room)) return {};
    const double step = scales[scales.size() == 1 ? 0 : i] * input_scale;
    if (std::fabs(step) > result_scale && std::fabs(code * step - reals[i]) > result_scale / 2) return {};
    codes.push_back(static_cast<int32_t>(code));
  }
  return bias.graph().constant(bias.shape(), codes);
}

// The weights and scales of a float layer's integer form, or none and the reason recorded.
std::optional<Layer> integer_weights(Value layer) {
  const auto refuse = [&](const char* reason) {
    decline("use_integers", layer, reason);
    return std::nullopt;
  };
  if (!is_dequantized(layer.input(1))) return refuse("its input is quantized, but its weights are not");
  const std::optional<CodedWeights> weights = coded_weights(layer.input(1));
  if (!weights || weights->scales.dims()[1] != 1) {
    return refuse("its weights are not 8-bit codes with one scale for each output");
  }
  if (!sums_fit_32_bits(weights->codes)) return refuse("its sums could overflow 32 bits");
  return Layer{.weights = weights->codes,
               .scales = ops::reshape(weights->scales, {weights->scales.dims()[0]})};
}

Value integer_layer(Value layer, const Layer& operands, const Bounds& bounds) {
  const Value x = codes_of(layer.input(0));
  ConvAttrs attrs = layer.attrs<ConvAttrs>();
  attrs.bounds = bounds;
  layer.graph().continue_layer(layer);
  return layer.is(ops::conv_op) ? ops::conv(x, operands, attrs) : ops::linear(x, operands, bounds);
}

Value layer_to_codes(Value layer, const OpenType& result, const Bounds& bounds) {
  std::optional<Layer> operands = integer_weights(layer);
  if (!operands || !layer.input(2).is_constant()) return {};
  operands->bias =
      quantized_bias(layer.input(2), codes_of(layer.input(0)).quant().scale, *operands, result.quant.scale);
  if (!operands->bias)
    return decline("use_integers", layer,
                   "its bias is no 32-bit multiple of its step, so it is added in float");
  operands->result_dtype = result.dtype;
  operands->result_quant = result.quant;
  return integer_layer(layer, *operands, then(layer.attrs<ConvAttrs>().bounds, bounds));
}

Value binary_to_codes(Value node, const OpenType& result, const Bounds& bounds) {
  const auto& attrs = node.attrs<BinaryAttrs>();
  const Value a = codes_of(node.input(0));
  const Value b = codes_of(node.input(1));
  if (attrs.kind > Binary::multiply || !a || !b) return {};
  if (attrs.kind != Binary::multiply && !can_add_codes(a.quant(), b.quant(), result.quant)) {
    return decline("use_integers", node, "the scales of its operands are too far from its result's");
  }
  node.graph().continue_layer(node);
  const auto as_result = [&](Value x) { return x.dtype() == result.dtype ? x : ops::flip_sign(x); };
  return ops::quantized_binary(as_result(a), as_result(b), result.quant,
                               {.kind = attrs.kind, .bounds = then(attrs.bounds, bounds)});
}

Value average_to_codes(Value node, const OpenType& result, const Bounds& bounds) {
  const Value x = codes_of(node.input(0));
  if (!x || x.dtype() != result.dtype || x.is_empty()) return {};
  node.graph().continue_layer(node);
  if (node.is(ops::reduce_op)) {
    const auto& attrs = node.attrs<ReduceAttrs>();
    if (attrs.kind != Reduce::mean) return {};
    return ops::clamp_codes(ops::quantized_mean(x, attrs.first, attrs.last, result.quant), bounds);
  }
  if (x.quant() != result.quant)
    return decline("use_integers", node, "its input and its result have different scales");
  PoolAttrs attrs = node.attrs<PoolAttrs>();
  attrs.bounds = then(attrs.bounds, bounds);
  return ops::avg_pool(x, attrs);
}

bool is_float_layer_on_codes(Value node) {
  return is_layer(node) && node->inputs.size() == 3 && !node.is_constant() && codes_of(node.input(0));
}

Value absorb_quantize(Value node) {
  if (!node.is(ops::quantize_op) || !is_8_bit(node.dtype())) return {};
  const Value x = node.input(0);
  if (!has_one_reader(x)) return {};
  const auto& attrs = node.attrs<QuantizeAttrs>();
  const Bounds bounds =
      bounds_of_codes({static_cast<int32_t>(attrs.min), static_cast<int32_t>(attrs.max)}, node.open_type());
  if (is_float_layer_on_codes(x)) return layer_to_codes(x, node.open_type(), bounds);
  if (x.is(ops::binary_op)) return binary_to_codes(x, node.open_type(), bounds);
  if (x.is(ops::reduce_op) || x.is(ops::avg_pool_op)) return average_to_codes(x, node.open_type(), bounds);
  return {};
}

// A layer whose result is wanted as floats still multiplies integers. Its bias is not rounded.
Value sum_in_integers(Value node) {
  if (!is_layer(node) || node->inputs.size() != 3) return {};
  if (!is_float_layer_on_codes(node)) {
    if (!is_dequantized(node.input(1))) return {};
    return decline("use_integers", node, "its weights are quantized, but its input is not");
  }
  const std::optional<Layer> operands = integer_weights(node);
  if (!operands) return {};
  const Bounds& bounds = node.attrs<ConvAttrs>().bounds;
  if (scalar_of(node.input(2)) == 0.0) return integer_layer(node, *operands, bounds);
  return ops::binary(Binary::add, integer_layer(node, *operands, {}), node.input(2), bounds);
}

// Weights with a zero point of their own need nine bits, and the kernels take eight. So each is written as a
// sum of int8 weights, and the input is repeated to match: along the channels, or for groups along the
// columns. The sums are the same.
Value narrow_weights(Value node) {
  if (!is_layer(node) || node.input(1).dtype() != DType::int16 || !node.input(1).is_constant()) return {};
  const Bytes bytes = evaluate(node.input(1));
  if (bytes.size() == 0) return {};
  const auto [lowest, highest] = std::ranges::minmax(bytes.as<int16_t>());
  const int64_t parts =
      std::max({ceil_div(std::max<int>(highest, 1), 127), ceil_div(std::max(-lowest, 1), 128)});
  ConvAttrs attrs = node.attrs<ConvAttrs>();
  const bool by_columns = attrs.groups > 1 && parts > 1;
  if (parts > 3 || (by_columns && attrs.columns.dilation > 1 && attrs.columns.size > 1))
    return decline("use_integers", node,
                   "its weights have zero points, which no kernel takes in such a layer");

  const int axis = by_columns ? 1 : 0;
  const auto side_by_side = [&](std::vector<Value> copies) {
    const Dims shape = copies[0].dims();
    const int last = shape.rank() - 1;
    for (Value& copy : copies) copy = ops::reshape(copy, {shape.product(0, last), shape[last]});
    return ops::reshape(ops::concat(copies, 1), with_dim(shape, last - axis, shape[last - axis] * parts));
  };
  std::vector<Value> terms;
  for (Value rest = node.input(1); std::ssize(terms) < parts;) {
    const Value term = ops::clamp(rest, {INT8_MIN, INT8_MAX});
    terms.push_back(ops::cast(term, DType::int8));
    rest = ops::binary(Binary::subtract, rest, term);
  }
  Layer layer = ops::layer_of(node);
  layer.weights = side_by_side(terms);
  const Value x = side_by_side(std::vector<Value>(terms.size(), node.input(0)));
  if (by_columns) {
    const Window& old = attrs.columns;
    attrs.columns = {1, old.stride * parts, 1, old.pad_before * parts, old.pad_after * parts};
  }
  return node.is(ops::conv_op) ? ops::conv(x, layer, attrs)
                               : ops::linear(x, layer, attrs.bounds, attrs.rounding);
}

}  // namespace

bool use_integers(Graph& graph) {
  bool changed = rewrite(graph, absorb_quantize);
  changed |= rewrite(graph, sum_in_integers);
  return rewrite(graph, narrow_weights) || changed;
}

}  // namespace sprat::passes
