// Sequences of tensors. None is left in the graph: they are lists of its values.
#include "import/lower/movement.h"
#include "import/onnx/control.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

Results as_sequence(Item::List tensors) { return Results(Item::List(1, Item(std::move(tensors)))); }

// From input `index`, or else `last`, which is also the furthest allowed.
ptrdiff_t position_in(const NodeView& node, size_t index, ptrdiff_t last) {
  const ptrdiff_t size = std::ssize(node.item(0).list());
  const int64_t given = node.has(index) ? node.read_integer(index) : last;
  require(given >= -size && given <= last, "a sequence of {} has no position {}", size, given);
  return given < 0 ? given + size : given;
}

Results sequence_empty(const NodeView&) { return as_sequence({}); }

Results sequence_construct(const NodeView& node) {
  const std::vector<Value> tensors = node.tensors();
  return as_sequence({tensors.begin(), tensors.end()});
}

Results sequence_length(const NodeView& node) {
  return node.graph.scalar<int64_t>(std::ssize(node.item(0).list()));
}

Results sequence_at(const NodeView& node) {
  const Item::List& items = node.item(0).list();
  require(!items.empty(), "the sequence is empty");
  return items[position_in(node, 1, std::ssize(items) - 1)].tensor();
}

Results sequence_insert(const NodeView& node) {
  Item::List items = node.item(0).list();
  items.insert(items.begin() + position_in(node, 2, std::ssize(items)), node[1]);
  return as_sequence(items);
}

Results sequence_erase(const NodeView& node) {
  Item::List items = node.item(0).list();
  require(!items.empty(), "the sequence is empty");
  items.erase(items.begin() + position_in(node, 1, std::ssize(items) - 1));
  return as_sequence(items);
}

Results split_to_sequence(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = node.axis(x, 0);
  std::vector<Dim> sizes = node.has(1) ? node.read_sizes(1) : std::vector<Dim>{1};
  if (!node.has(1) || node[1].rank() == 0) {
    const int64_t size = sizes[0].pinned();
    require(size > 0, "a tensor cannot be split into pieces of {}", size);
    const int64_t total = x.dims()[axis].pinned();
    node.graph.count_tracing(saturated_size(total / size));
    sizes.assign(saturated_size(total / size), size);
    if (total % size != 0) sizes.emplace_back(total % size);
  }
  Item::List parts;
  for (const Value part : lower::pieces(x, axis, sizes))
    parts.emplace_back(node.has(1) || node.flag("keepdims", true) ? part : without_axis(part, axis));
  return as_sequence(parts);
}

Results concat_from_sequence(const NodeView& node) {
  NodeView parts = node;
  parts.inputs = node.item(0).list();
  if (std::ranges::any_of(parts.inputs, &Item::is_list)) {
    const ops::Joint joint = {node.flag("new_axis"), node.integer("axis")};
    return ops::from_rows(rows_of(node.graph, parts.inputs, joint), joint);
  }
  return node.flag("new_axis") ? stacked(parts.tensors(), node.integer("axis")) : lower_as("Concat", parts);
}

constexpr Operator sequence_table[] = {
    {"ConcatFromSequence", concat_from_sequence, 1, "axis new_axis"},
    {"SequenceAt", sequence_at, 2},
    {"SequenceConstruct", sequence_construct, any_number},
    {"SequenceEmpty", sequence_empty, 0, "dtype"},
    {"SequenceErase", sequence_erase, 2},
    {"SequenceInsert", sequence_insert, 3},
    {"SequenceLength", sequence_length},
    {"SplitToSequence", split_to_sequence, 2, "axis keepdims"},
};

}  // namespace

Value stacked(std::vector<Value> parts, int64_t axis) {
  require(!parts.empty(), "the sequence is empty");
  axis = wrap_axis(axis, parts[0].rank() + 1);
  for (Value& part : parts) part = with_new_axis(ops::retag(part, {}), axis);
  return ops::concat(parts, axis);
}

std::span<const Operator> sequence_operators() { return sequence_table; }

}  // namespace sprat::onnx
