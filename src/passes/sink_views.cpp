// A reshape costs nothing, but it hides a node from the one that could fold it or run fused with it. This
// pass moves reshapes down past the operators that work on any shape, until they meet and merge.
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// The shape that broadcasts to `to` as `operand` does to `from`, which has as many elements. There is none if
// an axis of `to` would be partly broadcast.
std::optional<Dims> reshaped_operand(const Dims& operand, const Dims& from, const Dims& to) {
  Dims result = to;
  int axis = 0;
  Dim run = 1;  // What is left of a run of axes that are all broadcast, or all not.
  bool repeats = false;
  for (Dim& dim : result) {
    if (dim == 1) continue;
    if (run == 1) {
      while (from[axis] == 1) ++axis;
      repeats = operand[axis] == 1;
      for (; axis < from.rank() && (from[axis] == 1 || (operand[axis] == 1) == repeats); ++axis)
        run *= from[axis];
    }
    const std::optional<Dim> rest = exact_quotient(run, dim);
    if (!rest) return std::nullopt;
    run = *rest;
    if (repeats) dim = 1;
  }
  return result;
}

Value sink_past_elementwise(Value node) {
  const std::span inputs = std::span(node->inputs).first(elementwise_operands(node));
  const auto is_whole = [&](Value x) { return !x.is_constant() && x.dims() == node.dims(); };
  // The shape of the operand that was computed last, since that is the one to be fused with.
  Value latest;
  for (const Value x : inputs) {
    if (is_whole(x) && (!latest || under_reshape(x)->layer > under_reshape(latest)->layer)) latest = x;
  }
  if (!latest || under_reshape(latest) == latest) return {};
  const Dims& shape = latest.input(0).dims();
  std::vector<Dims> shapes;
  for (const Value x : inputs) {
    const std::optional<Dims> reshaped = reshaped_operand(x.dims(), node.dims(), shape);
    if (!reshaped) return {};
    shapes.push_back(*reshaped);
  }
  std::vector<Value> operands = node->inputs;
  for (size_t i = 0; i < shapes.size(); ++i) operands[i] = ops::reshape(operands[i], shapes[i]);
  return ops::reshape(rebuild(node, std::move(operands), node.open_type().with_shape(shape)), node.dims());
}

bool works_on_rows(Value node) {
  if (node.is(ops::reduce_op)) {
    const auto& attrs = node.attrs<ReduceAttrs>();
    return attrs.last == node.rank() && attrs.first == attrs.last - 1;
  }
  return node.is(ops::linear_op) || node.is(ops::dynamic_linear_op) || node.is(ops::softmax_op) ||
         node.is(ops::layer_norm_op);
}

Value sink_past_rows(Value node) {
  const Value x = under_reshape(node.input(0));
  if (x == node.input(0) || x.rank() == 0 || x.dims().back() != node.input(0).dims().back()) return {};
  const OpenType type = node.open_type().with_shape(with_dim(x.dims(), x.rank() - 1, node.dims().back()));
  if (!node.is(ops::reduce_op)) return ops::reshape(rebuild(node, with_first(node, x), type), node.dims());
  const ReduceAttrs attrs{node.attrs<ReduceAttrs>().kind, x.rank() - 1, x.rank()};
  return ops::reshape(node.graph().add(ops::reduce_op, {x}, type, attrs), node.dims());
}

Value sink_view(Value node) {
  if (node.is_empty() || node.input(0).is_empty()) return {};
  if (node.is(ops::view_op))
    return node.input(0).is(ops::view_op) ? ops::view(node.input(0), node.open_type()) : Value();
  return works_on_rows(node) ? sink_past_rows(node) : sink_past_elementwise(node);
}

}  // namespace

bool sink_views(Graph& graph) { return rewrite(graph, sink_view); }

}  // namespace sprat::passes
