#include "emit/firmware/int8_io.h"

#include <algorithm>

#include "ops/layout.h"
#include "ops/quantize.h"

namespace sprat::emit {
namespace {

bool rearranges(Value node) {
  return node.is(ops::transpose_op) || (node.is(ops::view_op) && node.dtype() == node.input(0).dtype());
}

}  // namespace

std::optional<Quantization> take_codes(Graph& graph, size_t input) {
  const std::vector<Value> order = graph.schedule();
  std::vector<Value> floats = {graph.inputs[input]};
  for (const Value node : order) {
    if (std::ranges::count(node->inputs, floats.back()) == 0) continue;
    if (floats.back()->uses != 1) break;
    if (rearranges(node)) {
      floats.push_back(node);
      continue;
    }
    if (!node.is(ops::quantize_op) || node.dtype() != DType::int8) break;
    const auto attrs = node.attrs<QuantizeAttrs>();
    for (const Value value : floats) value->type = node.type().with_shape(value.shape());
    node->op = &ops::view_op;
    return Quantization{node.quant().scale, node.quant().zero_point, static_cast<int32_t>(attrs.min),
                        static_cast<int32_t>(attrs.max)};
  }
  return std::nullopt;
}

std::optional<Quantization> give_codes(Graph& graph, size_t output) {
  std::vector<Value> moves;
  Value value = graph.outputs[output];
  for (; rearranges(value); value = value.input(0)) moves.push_back(value);
  if (!value.is(ops::dequantize_op) || value.input(0).dtype() != DType::int8) return std::nullopt;
  Value codes = value.input(0);
  for (; !moves.empty(); moves.pop_back())
    codes = graph.add_like(moves.back(), {codes}, codes.type().with_shape(moves.back().shape()));
  graph.outputs[output] = codes;
  return Quantization{codes.quant().scale, codes.quant().zero_point, INT8_MIN, INT8_MAX};
}

}  // namespace sprat::emit
