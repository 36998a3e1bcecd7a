// float16 and bfloat16 are storage types: work on them is done in float32, and a result goes on unrounded to
// the next operator. A cast that the model itself asks for still rounds.
#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool is_half(Value value) { return value.dtype() == DType::float16 || value.dtype() == DType::bfloat16; }

bool is_narrowed(Value value) {
  return is_half(value) && value.is(ops::cast_op) && value.attrs<CastAttrs>().may_skip_rounding != 0;
}

Value widened(Value value) {
  if (!is_half(value)) return value;
  return ops::cast(is_narrowed(value) ? value.input(0) : value, DType::float32);
}

bool computes(Value node) {
  if (node.is(ops::reduce_op)) return node.attrs<ReduceAttrs>().kind < Reduce::argmin;
  return elementwise_operands(node) > 0 || node.is(ops::max_pool_op) || node.is(ops::avg_pool_op) ||
         node.is(ops::resize_op) || node.is(ops::cumsum_op);
}

Value compute_in_float32(Value node) {
  if (node.is(ops::cast_op)) {
    return node.dtype() == DType::float32 && is_narrowed(node.input(0)) ? widened(node.input(0)) : Value();
  }
  // A test, a comparison or a rounding must see the rounded value.
  if (!is_half(node) || jumps(node)) return {};
  const bool follows_work = std::ranges::any_of(node->inputs, is_narrowed);
  if (node.is(ops::pad_op) && follows_work) {
    const Value padded =
        ops::pad(widened(node.input(0)), ops::padding_of(node).before, pad_after(node), pad_value(node));
    return ops::narrow(padded, node.dtype());
  }
  if (!computes(node) && !(follows_work && (only_moves_elements(node) || node.is(ops::concat_op)))) return {};
  std::vector<Value> operands = node->inputs;
  std::ranges::transform(operands, operands.begin(), widened);
  return ops::narrow(rebuild(node, std::move(operands), {DType::float32, node.dims()}), node.dtype());
}

}  // namespace

bool widen_halves(Graph& graph) { return rewrite(graph, compute_in_float32); }

}  // namespace sprat::passes
