// Moves each dequantize down and each quantize up, past operators that only move or select elements. Those
// then handle a quarter of the bytes, and the arithmetic in between has codes on both sides. No bit changes.
#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool is_dequantized_codes(Value value) {
  return value.is(ops::dequantize_op) && is_8_bit(value.input(0).dtype());
}

bool is_float_table(Value value) { return value.is(ops::table_op) && value.dtype() == DType::float32; }

// Whether it gives the same for reals as for their codes. A maximum does, unless a real is NaN.
bool commutes_with_quantize(Value node) {
  if (node.is(ops::max_pool_op)) {
    return node.attrs<PoolAttrs>().bounds.unbounded() && is_float_table(node.input(0)) &&
           std::ranges::none_of(elements_of(node.input(0).input(1)), [](double x) { return std::isnan(x); });
  }
  // Quantizing much more than is kept would cost more than it saves.
  if (only_moves_elements(node)) return node.input(0).elements().hint() <= 2 * node.elements().hint();
  return node.is(ops::concat_op) || node.is(ops::pad_op);
}

Value sink_dequantize(Value node) {
  if (const Value table = node.input(0); is_float_table(table) && node.is(ops::slice_op)) {
    const Value codes = table.input(0);
    const Value part = rebuild(node, {codes}, codes.open_type().with_shape(node.dims()));
    return rebuild(table, with_first(table, part), node.open_type());
  }
  if (!is_dequantized_codes(node.input(0))) return {};
  const Value codes = node.input(0).input(0);
  const OpenType type = codes.open_type().with_shape(node.dims());
  if (only_moves_elements(node)) return ops::dequantize(rebuild(node, with_first(node, codes), type));
  if (node.is(ops::pad_op) && pad_value(node) == 0) {
    return ops::dequantize(ops::pad(codes, ops::padding_of(node).before, pad_after(node)));
  }
  if (node.is(ops::max_pool_op)) {
    PoolAttrs attrs = node.attrs<PoolAttrs>();
    const Bounds bounds = std::exchange(attrs.bounds, {});
    return ops::clamp(ops::dequantize(ops::max_pool(codes, attrs)), bounds);
  }
  if (!node.is(ops::concat_op)) return {};
  std::vector<Value> parts;
  for (const Value part : node->inputs) {
    if (!part.is(ops::dequantize_op) || part.input(0).open_type().with_shape(node.dims()) != type) return {};
    parts.push_back(part.input(0));
  }
  return ops::dequantize(rebuild(node, std::move(parts), type));
}

// `x` quantized as `like` does it. Each operator that is passed has one reader, so none is visited twice.
Value quantized_early(Value x, Value like, QuantizeAttrs attrs, int depth) {
  constexpr int deepest = 16;
  const OpenType type = like.open_type().with_shape(x.dims());
  const auto quantized = [&](Value value) { return ops::quantize(value, type.dtype, type.quant, attrs); };
  const auto code_of = [&](double real) {
    return static_cast<int64_t>(*scalar_of(quantized(x.graph().scalar(static_cast<float>(real)))));
  };
  if (x.is_constant() || !has_one_reader(x) || depth == deepest) return quantized(x);
  if (is_unary(x, Unary::clamp) && !is_dequantized_codes(x.input(0))) {
    const UnaryAttrs& clamp = x.attrs<UnaryAttrs>();
    return quantized_early(x.input(0), like, {code_of(clamp.alpha), code_of(clamp.beta), attrs.scaling},
                           depth + 1);
  }
  if (!commutes_with_quantize(x)) return quantized(x);
  std::vector<Value> operands = x->inputs;
  for (Value& operand : std::span(operands).first(x.is(ops::concat_op) ? operands.size() : 1)) {
    x.graph().continue_layer(like);
    operand = quantized_early(operand, like, attrs, depth + 1);
  }
  if (!x.is(ops::pad_op)) return rebuild(x, std::move(operands), type);
  x.graph().continue_layer(x);
  return ops::padded(operands[0], type, {ops::padding_of(x).before, code_of(pad_value(x)) & 255});
}

// Padding that comes after a table can join the window of the next layer.
Value hoist_table(Value node) {
  const Value pad = node.input(0);
  if (!pad.is(ops::pad_op) || !has_one_reader(pad) || !is_8_bit(node.dtype())) return {};
  const Value inner = ops::table(pad.input(0), node.input(1));
  Padding padding = ops::padding_of(pad);
  padding.element = evaluate(node.input(1)).as<uint8_t>()[padding.element];
  node.graph().continue_layer(pad);
  return ops::padded(inner, node.open_type(), padding);
}

Value hoist_quantize(Value node) {
  if (node.is(ops::table_op)) return hoist_table(node);
  if (!node.is(ops::quantize_op) || !is_8_bit(node.dtype())) return {};
  const Value x = node.input(0);
  if (!has_one_reader(x) || (!commutes_with_quantize(x) && !is_unary(x, Unary::clamp))) return {};
  return quantized_early(x, node, node.attrs<QuantizeAttrs>(), 0);
}

}  // namespace

bool move_codes(Graph& graph) {
  const bool sank = rewrite(graph, sink_dequantize);
  return rewrite(graph, hoist_quantize) || sank;
}

}  // namespace sprat::passes
