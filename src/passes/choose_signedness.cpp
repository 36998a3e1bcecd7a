// A target's kernels take either int8 or uint8 codes. Each operator on codes of the other kind is wrapped in
// `flip_sign`s, which cancel between neighbours and disappear into quantize, dequantize and tables. So one is
// left only where the graph's own inputs and outputs are codes.
#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool is_flip(Value value) { return value.is(ops::flip_sign_op); }

// Whether the node's arithmetic is on real values, which a flip leaves as they are.
bool computes_on_codes(Value node) {
  if (!holds_codes(node.input(0))) return false;
  if (is_layer(node)) return node->inputs.size() == 4;
  return node.is(ops::quantized_binary_op) || node.is(ops::max_pool_op) || node.is(ops::avg_pool_op) ||
         node.is(ops::resize_op) || (node.is(ops::reduce_op) && node.quant());
}

Value flipped_quantize(Value node) {
  const OpenType type = flipped(node.open_type());
  const int64_t shift = type.quant.zero_point - node.quant().zero_point;
  const auto& attrs = node.attrs<QuantizeAttrs>();
  node.graph().continue_layer(node);
  return ops::quantize(node.input(0), type.dtype, type.quant,
                       {attrs.min + shift, attrs.max + shift, attrs.scaling});
}

Value table_with_signedness(Value node, DType codes) {
  Value x = node.input(0);
  Value entries = node.input(1);
  if (is_flip(x)) {
    x = x.input(0);
    entries = ops::concat({ops::slice_axis(entries, 0, 128, 128), ops::slice_axis(entries, 0, 0, 128)}, 0);
  }
  if (holds_codes(node) && node.dtype() != codes) {
    return ops::flip_sign(ops::table(x, ops::flip_sign(entries)));
  }
  return x == node.input(0) ? Value() : ops::table(x, entries);
}

// Layout operators take either kind, so they follow their operands.
Value sink_flip(Value node) {
  const bool retags = node.is(ops::view_op) && node.dtype() == node.input(0).dtype();
  const bool joins = node.is(ops::concat_op);
  if (!retags && !joins && !only_moves_elements(node) && !node.is(ops::pad_op)) return {};
  std::vector<Value> operands = node->inputs;
  const std::span data = std::span(operands).first(joins ? operands.size() : 1);
  if (std::ranges::none_of(data, [](Value x) { return is_flip(x) && !x.is_constant(); })) return {};
  std::ranges::transform(data, data.begin(), ops::flip_sign);
  const OpenType type = flipped(node.open_type());
  if (!node.is(ops::pad_op)) return ops::flip_sign(rebuild(node, std::move(operands), type));
  const Padding padding = ops::padding_of(node);
  return ops::flip_sign(ops::padded(operands[0], type, {padding.before, padding.element ^ 0x80}));
}

Value with_signedness(Value node, DType codes) {
  const auto is_other = [&](Value value) { return holds_codes(value) && value.dtype() != codes; };
  const Value x = node.input(0);
  if (is_flip(node)) return is_flip(x) ? x.input(0) : Value();
  if (node.is(ops::quantize_op)) return is_other(node) ? ops::flip_sign(flipped_quantize(node)) : Value();
  if (node.is(ops::dequantize_op)) return is_flip(x) ? ops::dequantize(x.input(0)) : Value();
  if (node.is(ops::table_op)) return table_with_signedness(node, codes);
  if (!computes_on_codes(node)) return sink_flip(node);
  if (!is_other(x) && !is_other(node)) return {};

  std::vector<Value> operands = node->inputs;
  for (Value& operand : std::span(operands).first(is_layer(node) ? 1 : operands.size())) {
    if (is_other(operand)) operand = ops::flip_sign(operand);
  }
  if (!is_other(node)) return rebuild(node, std::move(operands), node.open_type());
  return ops::flip_sign(rebuild(node, std::move(operands), flipped(node.open_type())));
}

// A quantize or table that only a flip reads gives the flipped codes itself.
Value absorb_flip(Value node) {
  const Value x = node.input(0);
  if (!is_flip(node) || !has_one_reader(x)) return {};
  if (x.is(ops::quantize_op)) return flipped_quantize(x);
  if (!x.is(ops::table_op)) return {};
  return rebuild(x, {x.input(0), ops::flip_sign(x.input(1))}, node.open_type());
}

}  // namespace

bool choose_signedness(Graph& graph, DType codes) {
  if (!rewrite(graph, [codes](Value node) { return with_signedness(node, codes); })) return false;
  rewrite(graph, absorb_flip);
  return true;
}

}  // namespace sprat::passes
