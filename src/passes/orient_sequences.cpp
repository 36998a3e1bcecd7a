// A 1-D convolution or pool arrives as a 2-D one on an image of one row or one column, as the exporter liked.
// The bytes are the same. The planner cuts images between rows, for threads and for fusing, so a column is
// usually better. But the kernels run along a row, which matters where a position has little work of its own.
#include <utility>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

Dims with_sides_swapped(const Dims& shape) { return permuted(shape, {0, 2, 1, 3}); }

bool prefers_a_row(Value node) {
  constexpr int64_t few_inputs = 16;
  return node.is(ops::conv_op) && node.input(1).dims()[3] < few_inputs;
}

template <class Attrs>
Value orient(Value node) {
  Attrs attrs = node.attrs<Attrs>();
  const Value x = node.input(0);
  const bool to_row = prefers_a_row(node);
  const int length = to_row ? 1 : 2;
  const int breadth = 3 - length;
  const Window& across = to_row ? attrs.columns : attrs.rows;
  if (x.dims()[length] == 1 || x.dims()[breadth] != 1 || node.dims()[breadth] != 1 || across.size != 1)
    return {};
  std::swap(attrs.rows, attrs.columns);
  std::vector<Value> operands = with_first(node, ops::reshape(x, with_sides_swapped(x.dims())));
  if (node.is(ops::conv_op)) operands[1] = ops::reshape(operands[1], with_sides_swapped(operands[1].dims()));
  const OpenType type = node.open_type().with_shape(with_sides_swapped(node.dims()));
  return ops::reshape(node.graph().add(*node->op, std::move(operands), type, attrs), node.dims());
}

}  // namespace

bool orient_sequences(Graph& graph) {
  return rewrite(graph, [](Value node) {
    if (node.is(ops::conv_op)) return orient<ConvAttrs>(node);
    return node.is(ops::max_pool_op) || node.is(ops::avg_pool_op) ? orient<PoolAttrs>(node) : Value();
  });
}

}  // namespace sprat::passes
