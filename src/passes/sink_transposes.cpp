// Importers wrap each convolution, pool and resize in two transposes. This pass moves each transpose down
// past the operators that do not care about the order of axes, until it meets its inverse. What remains is
// one at the input of a network, and one at each output that is an image.
#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// How many of a node's first operands can be given in another order of axes.
size_t movable_operands(Value node) {
  if (node.is(ops::concat_op)) return node->inputs.size();
  if (node.is(ops::view_op)) return node.dtype() == node.input(0).dtype() ? 1 : 0;
  if (node.is(ops::gather_op)) return node.input(1).rank() == 1 ? 1 : 0;
  if (node.is(ops::pad_op) || node.is(ops::slice_op) || node.is(ops::reduce_op) || node.is(ops::strided_op)) {
    return 1;
  }
  return elementwise_operands(node);
}

// What would become of a transpose at a node's result.
struct Outlook {
  bool some_reader_absorbs = false;
  bool all_readers_absorb = true;
};

std::vector<Outlook> outlooks_of(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  std::vector<Outlook> outlooks(graph.node_count());
  for (const Value observed : graph.observed) outlooks[observed->id].all_readers_absorb = false;
  for (const Value output : graph.outputs) outlooks[output->id].all_readers_absorb = false;
  for (auto reader = order.rbegin(); reader != order.rend(); ++reader) {
    const Value node = *reader;
    const bool absorbs = node.is(ops::transpose_op) || node.is(ops::reduce_op);
    const size_t movable = movable_operands(node);
    const Outlook own = outlooks[node->id];
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Outlook& outlook = outlooks[node.input(i)->id];
      outlook.some_reader_absorbs |= absorbs || (i < movable && own.some_reader_absorbs);
      outlook.all_readers_absorb &= absorbs || (i < movable && own.all_readers_absorb);
    }
  }
  return outlooks;
}

bool is_transpose(Value value) { return value.is(ops::transpose_op) && !value.is_constant(); }
const Shape& order_of(Value transpose) { return transpose.attrs<TransposeAttrs>().order; }

Value merged_transpose(Value x, const Shape& order) {
  return x.is(ops::transpose_op) ? ops::transpose(x.input(0), permuted(order_of(x), order))
                                 : ops::transpose(x, order);
}

// A factor of an axis before a reshape that is also a factor of an axis after it.
struct Piece {
  Dim size;
  int64_t source_axis;  // Before the transpose.
  int result_axis;
};

// The pieces of reshape(transpose), in the result's order. Empty if the two shapes have no common factoring.
std::vector<Piece> pieces_of(Value transposed, const Dims& shape) {
  std::vector<Piece> pieces;
  int result_axis = -1;
  Dim wanted = 1;
  for (int axis = 0; axis < transposed.rank(); ++axis) {
    for (Dim left = transposed.dims()[axis]; left > 1;) {
      while (wanted == 1) wanted = shape[++result_axis];
      const std::optional<Dim> size = common_part(left, wanted);
      if (!size) return {};
      pieces.push_back({*size, order_of(transposed)[axis], result_axis});
      left = left / *size;
      wanted = wanted / *size;
    }
  }
  return pieces;
}

// reshape(transpose(x)) as transpose(reshape(x)). Where the reshape merges axes that are apart in x, as a
// channel shuffle does, a transpose must stay behind; it leaves each merged axis where its largest piece lies
// in x.
Value sink_past_view(Value node, const Outlook& outlook) {
  const Value transposed = node.input(0);
  const std::vector<Piece> pieces = pieces_of(transposed, node.dims());
  if (pieces.empty() || pieces.size() > Shape::max_rank) return {};
  const int count = static_cast<int>(pieces.size());
  Shape in_memory = identity_order(count);
  std::ranges::stable_sort(in_memory, {}, [&](int64_t piece) { return pieces[piece].source_axis; });

  Dims split;
  Shape place = filled_shape(node.rank(), -1);
  Shape largest = filled_shape(node.rank(), 0);
  for (int i = 0; i < count; ++i) {
    const Piece& piece = pieces[in_memory[i]];
    split.push_back(piece.size);
    if (piece.size.hint() <= largest[piece.result_axis]) continue;
    largest[piece.result_axis] = piece.size.hint();
    place[piece.result_axis] = i;
  }
  Shape layout = identity_order(node.rank());
  std::ranges::stable_sort(layout, {}, [&](int64_t axis) { return place[axis]; });
  Shape behind = inverse_order(in_memory);
  std::ranges::stable_sort(behind, {}, [&](int64_t i) { return place[pieces[in_memory[i]].result_axis]; });

  const Shape moved = inverse_order(layout);
  const Dims shape = permuted(node.dims(), layout);
  if (!keeps_element_order(split, behind) &&
      (keeps_element_order(shape, moved) || !outlook.all_readers_absorb)) {
    return {};
  }
  const Value gathered = ops::transpose(ops::reshape(transposed.input(0), split), behind);
  return ops::transpose(ops::view(gathered, node.open_type().with_shape(shape)), moved);
}

Value sink_past_reduce(Value node) {
  const Shape& order = order_of(node.input(0));
  const Value x = node.input(0).input(0);
  const auto& attrs = node.attrs<ReduceAttrs>();
  const std::span axes(order.begin() + attrs.first, order.begin() + attrs.last);
  if (axes.empty() || (attrs.kind >= Reduce::argmin && !std::ranges::is_sorted(axes))) return {};
  const auto [first, last] = std::ranges::minmax(axes);
  if (x.dims().product(first, last + 1) != node.input(0).dims().product(attrs.first, attrs.last)) return {};
  const OpenType type = node.open_type().with_shape(permuted(node.dims(), inverse_order(order)));
  return ops::transpose(node.graph().add(ops::reduce_op, {x}, type, ReduceAttrs{attrs.kind, first, last + 1}),
                        order);
}

// Where each axis of a `strided` node walks along the same axis of its operand, as in a slice with steps, a
// flip or a broadcast.
Value sink_past_strided(Value node) {
  const Value transposed = node.input(0);
  if (node.rank() != transposed.rank()) return {};
  const Shape& order = order_of(transposed);
  const Dims dense = dense_strides(transposed.dims());
  const Dims source = permuted(dense_strides(transposed.input(0).dims()), order);
  const Strides attrs = ops::strides_of(node);
  Dims strides = dense;
  Dim offset = 0;
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Dim start = attrs.offset / dense[axis] % transposed.dims()[axis];
    const std::optional<Dim> step = exact_quotient(attrs.strides[axis], dense[axis]);
    if (!step) return {};
    const Dim end = start + *step * (node.dims()[axis] - 1);
    if (end < 0 || end >= transposed.dims()[axis]) return {};
    strides[axis] = *step * source[axis];
    offset += start * source[axis];
  }
  const Shape back = inverse_order(order);
  return ops::transpose(
      ops::strided(transposed.input(0), permuted(node.dims(), back), permuted(strides, back), offset), order);
}

// The node on operands that are in the order of axes from before the transpose.
Value in_source_order(Value node, std::vector<Value> operands, const Shape& order) {
  const Shape back = inverse_order(order);
  const OpenType type = node.open_type().with_shape(permuted(node.dims(), back));
  if (node.is(ops::concat_op)) return ops::concat(operands, order[node.attrs<ConcatAttrs>().axis]);
  if (node.is(ops::slice_op)) {
    return ops::slice(operands[0], permuted(ops::starts_of(node), back), type.shape);
  }
  if (node.is(ops::gather_op)) {
    const auto& index = node.attrs<IndexAttrs>();
    return ops::gather(operands[0], operands[1], {order[index.axis], index.wrap_negative});
  }
  if (!node.is(ops::pad_op)) return rebuild(node, std::move(operands), type);
  const Padding padding = ops::padding_of(node);
  return ops::padded(operands[0], type, {permuted(padding.before, back), padding.element});
}

// Whether to move the transpose `moved` below the node. The number of transposes must not grow, unless the
// new one is going to cancel.
bool is_worth_sinking(Value node, Value moved, const Outlook& outlook) {
  const Shape back = inverse_order(order_of(moved));
  int removed = 0;
  int added = 0;
  for (const Value operand : std::span(node->inputs).first(movable_operands(node))) {
    if (is_transpose(operand) &&
        keeps_element_order(operand.input(0).dims(), permuted(order_of(operand), back))) {
      removed += operand->uses <= std::ranges::count(node->inputs, operand) ? 1 : 0;
    } else if (!operand.is_constant() && !keeps_element_order(operand.dims(), back)) {
      ++added;
    }
  }
  if (added > 0)
    return outlook.some_reader_absorbs && added <= std::max(removed, outlook.all_readers_absorb ? 1 : 0);
  return outlook.some_reader_absorbs ||
         (removed > 0 && node.open_type().hint().bytes() <= moved.open_type().hint().bytes() * removed);
}

Value sink_transpose(Value node, const Outlook& outlook) {
  const size_t movable = movable_operands(node);
  Value moved;
  for (const Value operand : std::span(node->inputs).first(node.is(ops::transpose_op) ? 1 : movable)) {
    if (is_transpose(operand) && (!moved || operand.elements().hint() > moved.elements().hint()))
      moved = operand;
  }
  if (!moved || moved.is_empty() || node.is_empty()) return {};
  if (node.is(ops::transpose_op)) return merged_transpose(moved, order_of(node));
  if (node.is(ops::reduce_op)) return sink_past_reduce(node);
  if (node.is(ops::view_op)) return outlook.some_reader_absorbs ? sink_past_view(node, outlook) : Value();
  if (node.is(ops::strided_op)) return outlook.some_reader_absorbs ? sink_past_strided(node) : Value();
  if (!is_worth_sinking(node, moved, outlook)) return {};

  const Shape& order = order_of(moved);
  std::vector<Value> operands = node->inputs;
  for (size_t i = 0; i < movable; ++i) operands[i] = merged_transpose(operands[i], inverse_order(order));
  const Value result = in_source_order(node, std::move(operands), order);
  node.graph().continue_layer(moved);
  return ops::transpose(result, order);
}

}  // namespace

bool sink_transposes(Graph& graph) {
  const std::vector<Outlook> outlooks = outlooks_of(graph);
  return rewrite(graph, [&](Value node) { return sink_transpose(node, outlooks[node->id]); });
}

}  // namespace sprat::passes
